#pragma once

#include <cuda_runtime_api.h>

#include <mutex>
#include <reel/core/array.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/error.hpp>
#include <vector>

namespace reel::cuda {

inline void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) fail("CUDA failed to ", action, ": ", cudaGetErrorString(status));
}

/// Where kernels report a `Fault`: see `report` in kernel.cuh.
struct FaultSink {
  int32_t* flag;  // on the device
  Fault* record;  // on the host, mapped, so that looking at it needs no wait
};

/// One GPU. All its work, from every thread, goes in order through one stream.
struct Context {
  cudaStream_t stream = nullptr;
  size_t memory_bytes = 0;
  int multiprocessors = 0;
  int shared_bytes = 0;  // the most for a block
  int architecture = 0;  // 90 for sm_90
  FaultSink faults{};
};

inline FaultSink fault_sink(const Context& gpu) {
  auto* held = static_cast<HeldFault*>(watchers.held_fault);
  return held != nullptr ? FaultSink{&held->flag, &held->fault} : gpu.faults;
}

/// 90 for sm_90. Asking takes none of that GPU's memory.
int architecture_of(int index);

/// Also makes that GPU the thread's current one.
const Context& context(Device device);

/// While it is in scope, this thread's work on the GPU goes to the stream that is put in `context`,
/// and no other thread waits for the whole GPU, which would spoil a capture.
class Capture {
 public:
  explicit Capture(Device device);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  /// Null outside a scope.
  static Capture* current();
  static std::unique_lock<std::recursive_mutex> exclude();

  Context context;
  /// What the graph's kernels need for as long as it lives.
  std::vector<std::shared_ptr<const void>> plans;

 private:
  std::unique_lock<std::recursive_mutex> lock_ = exclude();
};

/// One T for each GPU, made on first use. Like the contexts it is never destroyed, since CUDA may
/// shut down before static objects do.
template <class T>
T& for_device(Device device) {
  static auto* const all = new T[cuda_backend().problems.size()];
  return all[device.index()];
}

}  // namespace reel::cuda
