#include <mutex>
#include <reel/backends/cuda/context.hpp>

namespace reel::cuda {
namespace {

Context open(int index) {
  const auto attribute = [index](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, index), "describe the GPU");
    return value;
  };
  Context context;
  context.multiprocessors = attribute(cudaDevAttrMultiProcessorCount);
  context.architecture = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                         attribute(cudaDevAttrComputeCapabilityMinor);
  size_t free_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &context.memory_bytes), "describe the GPU");
  check(cudaStreamCreateWithFlags(&context.stream, cudaStreamNonBlocking), "make a stream");
  void* flag = nullptr;
  void* record = nullptr;
  check(cudaMalloc(&flag, sizeof(int32_t)), "allocate");
  check(cudaMemsetAsync(flag, 0, sizeof(int32_t), context.stream), "clear memory");
  check(cudaHostAlloc(&record, sizeof(Fault), cudaHostAllocMapped | cudaHostAllocPortable),
        "allocate");
  context.faults = {static_cast<int32_t*>(flag), new (record) Fault()};
  return context;
}

struct LazyContext {
  std::once_flag once;
  Context context;
};

}  // namespace

const Context& context(Device device) {
  check(cudaSetDevice(device.index()), "select the GPU");
  auto& lazy = for_device<LazyContext>(device);
  std::call_once(lazy.once, [&] { lazy.context = open(device.index()); });
  return lazy.context;
}

}  // namespace reel::cuda
