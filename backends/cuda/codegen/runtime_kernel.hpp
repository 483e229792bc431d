// Kernels that are compiled at run time, loaded and launched.
#pragma once

#include <functional>
#include <reel/backends/cuda/runtime/context.hpp>
#include <string>

namespace reel::cuda {

struct RuntimeKernel {
  /// The one named "kernel" in the source, which is asked for only when the `key` is new. Threads
  /// may compile different ones at once.
  static const RuntimeKernel& of(Device device, const std::string& key,
                                 const std::function<std::string()>& source, int shared_bytes = 0);

  /// One that calls `await_turn` may start `early`.
  void launch(const Context& gpu, dim3 grid, dim3 block, void** arguments, bool early = true) const;

  cudaKernel_t handle = nullptr;
  int registers = 0, shared_bytes = 0;
  std::vector<size_t> parameter_bytes{};
};

}  // namespace reel::cuda
