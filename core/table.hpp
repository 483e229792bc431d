// The dispatch table: all that the rest of Reel knows of a backend. Not a public header.
#pragma once

#include <reel/core/calls.hpp>
#include <reel/core/ctc_calls.hpp>
#include <reel/core/error.hpp>
#include <reel/core/fault.hpp>
#include <type_traits>

namespace reel {

/// A backend's kernel for one kind of call. It only computes: it never waits for the device, and
/// never reads device data on the host.
template <class Call>
struct Entry {
  void (*run)(const Call&) = nullptr;
  /// Null accepts every call. It is asked before the outputs are allocated.
  bool (*accepts)(const Call&) = nullptr;
  /// The bytes that `run` needs in the call's `workspace`. Null needs none.
  int64_t (*workspace)(const Call&) = nullptr;
};

template <class... Calls>
struct Entries : Entry<Calls>... {
  template <class Call>
  Entry<Call>& entry() {
    return *this;
  }
};

struct Table : Entries<call::Map, call::Copy, call::Reduce, call::Scan, call::Sort, call::Compact,
                       call::Gather, call::Scatter, call::Random, call::RaiseFault,
                       call::SortedScatter, call::Matmul, call::Convolution, call::MaxPool,
                       call::CrossEntropy, call::CrossEntropyGradient, call::BatchNorm,
                       call::LayerNorm, call::LayerNormGradient, call::SumSquares, call::AdamW,
                       call::CtcRecursions, call::CtcGradient, call::CtcAlign> {
  /// Null when the memory has run out.
  void* (*allocate)(Device, int64_t bytes) = nullptr;
  void (*release)(Device, void* data) = nullptr;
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
  Fault (*take_fault)(Device) = nullptr;
  int32_t* (*fault_flag)(Device) = nullptr;
};

Table& table(Device device);

/// Whether the device has a kernel for this call. If not, the caller composes the result.
template <class Call>
bool accepts(Device device, const Call& call) {
  const Entry<Call>& entry = table(device).entry<Call>();
  return entry.run != nullptr && (entry.accepts == nullptr || entry.accepts(call));
}

/// Every computation in Reel passes through here.
template <class Call>
void dispatch(Device device, Call&& call) {
  const auto& entry = table(device).entry<std::remove_cvref_t<Call>>();
  if constexpr (requires { call.workspace; }) {
    if (entry.workspace != nullptr) {
      call.workspace = Array::empty({entry.workspace(call)}, DType::uint8, device);
    }
  }
  entry.run(call);
}

/// The CUDA backend, which is loaded by the first call.
struct CudaBackend {
  Table table;
  int devices = 0;
  std::string missing;  // why there are no devices
};
CudaBackend& cuda_backend();

/// Defined by the CPU backend.
void fill_cpu_table(Table& table);

}  // namespace reel

/// Defined by the CUDA backend's library.
extern "C" void reel_open_cuda_backend(reel::CudaBackend& backend);
