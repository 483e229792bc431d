#include <mutex>
#include <reel/backends/cuda/codegen/nvrtc.hpp>
#include <reel/backends/cuda/codegen/runtime_kernel.hpp>
#include <unordered_map>

namespace reel::cuda {
namespace {

struct Loaded {
  std::mutex mutex;
  std::string code;  // the runtime may load it lazily, so it stays
  RuntimeKernel kernel;
};

struct Kernels {
  std::mutex mutex;
  std::unordered_map<std::string, Loaded> by_key;
};

RuntimeKernel load(const std::string& code, int shared_bytes) {
  RuntimeKernel kernel{.shared_bytes = shared_bytes};
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "load a generated kernel");
  if (cudaLibraryGetKernel(&kernel.handle, library, "kernel") != cudaSuccess) {
    cudaGetLastError();  // so that the next launch is not blamed
    fail(R"(the CUDA source has no extern "C" __global__ function named kernel)");
  }
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel.handle), "describe a generated kernel");
  kernel.registers = attributes.numRegs;
  size_t offset = 0;
  for (size_t bytes = 0; cudaFuncGetParamInfo(kernel.handle, kernel.parameter_bytes.size(), &offset,
                                              &bytes) == cudaSuccess;)
    kernel.parameter_bytes.push_back(bytes);
  cudaGetLastError();  // that of the place past the last
  if (shared_bytes > 0) {
    check(cudaFuncSetAttribute(kernel.handle, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               shared_bytes),
          "give a kernel its shared memory");
  }
  return kernel;
}

}  // namespace

const RuntimeKernel& RuntimeKernel::of(Device device, const std::string& key,
                                       const std::function<std::string()>& source,
                                       int shared_bytes) {
  auto& kernels = for_device<Kernels>(device);
  std::unique_lock all(kernels.mutex);
  Loaded& loaded = kernels.by_key[key];
  all.unlock();
  const std::lock_guard one(loaded.mutex);
  if (loaded.kernel.handle == nullptr) {
    loaded.code = compile_cached(source(), context(device).architecture);
    loaded.kernel = load(loaded.code, shared_bytes);
  }
  return loaded.kernel;
}

void RuntimeKernel::launch(const Context& gpu, dim3 grid, dim3 block, void** arguments,
                           bool early) const {
  cudaLaunchAttribute start{cudaLaunchAttributeProgrammaticStreamSerialization};
  start.val.programmaticStreamSerializationAllowed = early && gpu.architecture >= 90 ? 1 : 0;
  const cudaLaunchConfig_t config{grid,       block,  static_cast<size_t>(shared_bytes),
                                  gpu.stream, &start, 1};
  check(cudaLaunchKernelExC(&config, handle, arguments), "launch a generated kernel");
}

}  // namespace reel::cuda
