// The dispatch table: all that the rest of Reel knows of a backend.
#pragma once

#include <functional>
#include <reel/core/dispatch/calls/collective.hpp>
#include <reel/core/dispatch/calls/ctc.hpp>
#include <reel/core/dispatch/calls/general.hpp>
#include <reel/core/dispatch/calls/neural.hpp>
#include <reel/core/dispatch/calls/numeric.hpp>
#include <reel/core/dispatch/calls/sequence.hpp>
#include <reel/core/dispatch/calls/transducer.hpp>
#include <reel/core/dispatch/fault.hpp>
#include <reel/core/dispatch/watchers.hpp>
#include <reel/core/error.hpp>
#include <type_traits>

namespace reel {

/// A backend's kernel for one kind of call. It only computes: it never waits for the device, and
/// never reads device data on the host.
template <class Call>
struct Entry {
  void (*run)(const Call&) = nullptr;
  /// Why it cannot run the call, as a literal, or null if it can. It is asked before the outputs
  /// are allocated. Optional.
  const char* (*declines)(const Call&) = nullptr;
  /// The bytes that `run` needs in the call's `workspace`. Null needs none.
  int64_t (*workspace)(const Call&) = nullptr;
  /// Does ahead what the first `run` would be slow for. Any thread may call it. Optional.
  void (*prepare)(const Call&) = nullptr;
  /// Whether a vendor's library can plan an accepted call, given with all its arrays. Optional.
  bool (*has_plan)(const Call&) = nullptr;
};

/// For `Entry::declines`.
constexpr const char* unless(bool can, const char* reason) { return can ? nullptr : reason; }

// X(call, its name in a profile)
#define REEL_CALLS(X)                      \
  X(Map, "map")                            \
  X(Fused, "fused")                        \
  X(Copy, "copy")                          \
  X(Reduce, "reduce")                      \
  X(Scan, "scan")                          \
  X(Sort, "sort")                          \
  X(Compact, "compact")                    \
  X(Gather, "gather")                      \
  X(Scatter, "scatter")                    \
  X(Random, "random")                      \
  X(RaiseFault, "check")                   \
  X(SortedScatter, "scatter")              \
  X(ArgExtreme, "argmax")                  \
  X(Custom, "kernel")                      \
  X(Matmul, "matmul")                      \
  X(MatmulEpilogue, "matmul")              \
  X(Fp8Transpose, "transpose")             \
  X(Convolution, "convolution")            \
  X(MaxPool, "max_pool")                   \
  X(Resample, "resample")                  \
  X(GridSample, "grid_sample")             \
  X(Differences, "cdist")                  \
  X(Fourier, "fft")                        \
  X(Factorisation, "factorisation")        \
  X(Substitution, "solve")                 \
  X(CrossEntropy, "cross_entropy")         \
  X(CrossEntropyGradient, "cross_entropy") \
  X(Attention, "attention")                \
  X(Recurrent, "recurrent")                \
  X(SumSquares, "gradient norm")           \
  X(AdamW, "adamw")                        \
  X(CtcRecursions, "ctc")                  \
  X(CtcGradient, "ctc")                    \
  X(CtcAlign, "ctc_align")                 \
  X(TransducerLattice, "transducer")       \
  X(Joiner, "joiner")                      \
  X(Collective, "exchange")

template <class Call>
inline constexpr const char* entry_name = nullptr;
#define REEL_NAME(Name, label) \
  template <>                  \
  inline constexpr const char* entry_name<call::Name> = label;
REEL_CALLS(REEL_NAME)
#undef REEL_NAME

template <class Unused, class... Calls>
struct Entries : Entry<Calls>... {
  template <class Call>
  Entry<Call>& entry() {
    return *this;
  }
};

/// Calls that a device can replay as one. `after[i]` lists the earlier calls that call i needs.
struct GraphRequest {
  std::function<void(size_t)> run;
  std::vector<std::vector<size_t>> after;
};

#define REEL_CALL(Name, label) , call::Name
struct Table : Entries<void REEL_CALLS(REEL_CALL)> {
#undef REEL_CALL
  /// Null when the memory has run out.
  void* (*allocate)(Device, int64_t bytes) = nullptr;
  void (*release)(Device, void* data) = nullptr;
  int64_t (*free_bytes)(Device) = nullptr;
  /// From the host, whose memory is free again on return.
  void (*upload)(Device, void* to, const void* from, int64_t bytes) = nullptr;
  /// To the host. Complete after `wait`.
  void (*download)(Device, void* to, const void* from, int64_t bytes) = nullptr;
  void (*wait)(Device) = nullptr;
  /// Like `wait`, but it never throws.
  void (*drain)(Device) = nullptr;
  /// Whether the device can read the memory at `data`, as far as can be told.
  bool (*reaches)(Device, const void* data) = nullptr;
  // For `Readback`, on a GPU. Without a `value` to wait for, the end never throws.
  void* (*begin_readback)(Device, const double* from) = nullptr;
  bool (*has_arrived)(void* transfer) = nullptr;
  void (*end_readback)(Device, void* transfer, double* value) = nullptr;
  // On a GPU. Capturing runs nothing: the result does, each time that it is called.
  std::function<void()> (*capture)(Device, const GraphRequest&) = nullptr;
  // For a profile, on a GPU: a place in the device's work, and the time between two that are past.
  std::shared_ptr<void> (*mark)(Device) = nullptr;
  double (*seconds_between)(void* earlier, void* later) = nullptr;
  // On a GPU: what links it to the other ranks' GPUs, or null. The first call is a collective.
  void* (*connect)(Device, Transport&) = nullptr;
  Fault (*take_fault)(Device) = nullptr;
  int32_t* (*fault_flag)(Device) = nullptr;
};

REEL_API Table& table(Device device);

/// The coarse calls that an `Exporter` takes, whatever the device would say of their sizes.
template <class Call>
inline constexpr bool is_exported =
    std::is_same_v<Call, call::Matmul> || std::is_same_v<Call, call::Convolution> ||
    std::is_same_v<Call, call::MaxPool> || std::is_same_v<Call, call::Resample>;

/// Why the device has no kernel for this call, or null if it has.
template <class Call>
const char* refusal(Device device, const Call& call) {
  if (watchers.tracer != nullptr && is_exporting()) [[unlikely]]
    return unless(is_exported<Call>, "it is being exported");
  const Entry<Call>& entry = table(device).entry<Call>();
  if (entry.run == nullptr) return "the device has no kernel for it";
  return entry.declines != nullptr ? entry.declines(call) : nullptr;
}

/// Whether there is no reason for an operation to take its slower, composed form. A compiled step
/// keeps the reason, to explain itself.
inline bool stays_fused(const char* who, const char* reason) {
  if (reason != nullptr && watchers.tracer != nullptr) note_declined(who, reason);
  return reason == nullptr;
}

/// Whether the device has a kernel for this call. If not, the caller composes the result.
template <class Call>
bool accepts(Device device, const Call& call) {
  return stays_fused(entry_name<Call>, refusal(device, call));
}

/// A library may fail to plan any call. The caller then composes the result.
template <class Call>
bool has_plan(Device device, const Call& call) {
  const auto asks = table(device).entry<Call>().has_plan;
  return stays_fused(entry_name<Call>, unless(asks == nullptr || asks(call),
                                              "the vendor's library has no plan for it"));
}

/// Gives the call a workspace, if it needs one.
template <class Call>
void add_workspace(Device device, Call& call) {
  if constexpr (requires { call.workspace; }) {
    if (const auto bytes = table(device).entry<Call>().workspace)
      call.workspace = Array::empty({bytes(call)}, DType::uint8, device);
  }
}

/// Hands the call to the thread's watchers, and runs it unless a tracer takes it.
template <class Call>
REEL_API void intercept(Device device, const Call& call, const char* who);

/// Every computation in Reel passes through here. `who` is its name in a profile, if not the
/// entry's.
template <class Call>
void dispatch(Device device, Call&& call, const char* who = nullptr) {
  using Plain = std::remove_cvref_t<Call>;
  if (watchers.tracer != nullptr || watchers.profile != nullptr || watchers.lineage != nullptr ||
      has_shards.load(std::memory_order_relaxed)) [[unlikely]]
    return intercept<Plain>(device, call, who);
  add_workspace(device, call);
  table(device).entry<Plain>().run(call);
}

/// The CUDA backend, which is loaded by the first call.
struct CudaBackend {
  Table table;
  /// For each GPU, why it cannot be used, or an empty string.
  std::vector<std::string> problems;
  std::string missing;     // why there are no GPUs
  bool is_broken = false;  // the machine seems to have one all the same
};
REEL_API CudaBackend& cuda_backend();

/// Defined by the CPU backend.
REEL_API void fill_cpu_table(Table& table);

}  // namespace reel

/// Defined by the CUDA backend's library.
extern "C" REEL_API void reel_open_cuda_backend(reel::CudaBackend& backend);
