#include <mutex>
#include <reel/backends/cuda/runtime/context.hpp>

namespace reel::cuda {
namespace {

int attribute(int index, cudaDeviceAttr name) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, name, index), "describe the GPU");
  return value;
}

Context open(int index) {
  Context context;
  context.multiprocessors = attribute(index, cudaDevAttrMultiProcessorCount);
  context.shared_bytes = attribute(index, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  context.architecture = architecture_of(index);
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

thread_local Capture* capturing = nullptr;

}  // namespace

int architecture_of(int index) {
  return 10 * attribute(index, cudaDevAttrComputeCapabilityMajor) +
         attribute(index, cudaDevAttrComputeCapabilityMinor);
}

Capture::Capture(Device device) : context(cuda::context(device)) { capturing = this; }

Capture::~Capture() { capturing = nullptr; }

Capture* Capture::current() { return capturing; }

std::unique_lock<std::recursive_mutex> Capture::exclude() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

const Context& context(Device device) {
  if (capturing != nullptr) return capturing->context;
  check(cudaSetDevice(device.index()), "select the GPU");
  auto& lazy = for_device<LazyContext>(device);
  std::call_once(lazy.once, [&] { lazy.context = open(device.index()); });
  return lazy.context;
}

}  // namespace reel::cuda
