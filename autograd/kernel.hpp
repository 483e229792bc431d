// Your own kernels, which run in a compiled step as Reel's do.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/core/kernel_arguments.hpp>
#include <string>
#include <vector>

namespace reel {

struct KernelSource {
  /// For the CPU. It cannot capture: pass all that it needs as inputs and numbers.
  void (*cpu)(const KernelArguments&) = nullptr;
  /// For a GPU: CUDA C++ for NVRTC, with an `extern "C" __global__ void kernel(...)`. That takes a
  /// pointer to each input, one to each output, and then each number as a `long long` or a
  /// `double`. `reel::BFloat16` and `reel::Float16` convert to and from `float`.
  std::string cuda{};
};

struct KernelLaunch {
  struct Output {
    Shape shape;
    DType dtype = DType::float32;
  };
  /// The kernel must write every element of each.
  std::vector<Output> outputs{};
  /// Up to 64. In a compiled step they may change from call to call.
  std::vector<Number> numbers{};
  /// A GPU's grid. By default there are enough blocks to give each element of the first output a
  /// thread, and so some threads may have none.
  int64_t blocks = 0, threads = 256;
};

/// It computes its outputs from its inputs and numbers alone. They are constants: pass their arrays
/// to `record` to give them a gradient.
class REEL_API Kernel {
 public:
  Kernel(const std::string& name, const KernelSource& source);

  /// It runs on the device of the inputs, of which there must be at least one.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs,
                                 const KernelLaunch& launch) const;

 private:
  void (*cpu_)(const KernelArguments&);
  const char *name_, *cuda_;
};

}  // namespace reel
