// A GPU and the caller's stream as a place to work.
#include <reel/backends/cuda/runtime/context.hpp>
#include <reel/python/native/job.hpp>

namespace reel {
namespace {

using cuda::check;

class OnGpu {
 public:
  explicit OnGpu(int index) : index_(index) {
    check(cudaGetDevice(&previous_), "name the current GPU");
    check(cudaSetDevice(index), "select the GPU");
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;
  ~OnGpu() {
    if (previous_ != index_) cudaSetDevice(previous_);
  }

 private:
  int index_, previous_ = 0;
};

// A GPU's first call allocates its fault flag, and a kernel's first loads it. The caller may be
// capturing a graph, which forbids both unless the thread says that it knows.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// Reel's own stream does nothing here but clear the flag.
void await_flag(const cuda::Context& gpu) { check(cudaStreamSynchronize(gpu.stream), "wait"); }

void throw_any_fault(const cuda::Context& gpu) {
  if (static_cast<volatile Fault*>(gpu.faults.record)->kind == Fault::Kind::none) return;
  check(cudaDeviceSynchronize(), "wait");  // the record may be half written
  const Fault fault = std::exchange(*gpu.faults.record, {});
  check(cudaMemsetAsync(gpu.faults.flag, 0, sizeof(int32_t), gpu.stream), "clear memory");
  await_flag(gpu);
  naming_errors("in an earlier call on the GPU", [&] { throw_fault(fault); });
}

}  // namespace

CudaBackend& cuda_backend() {
  static auto* const backend = [] {
    auto* opened = new CudaBackend;
    reel_open_cuda_backend(*opened);
    return opened;
  }();
  return *backend;
}

Table& table(Device /*device*/) { return cuda_backend().table; }

void python::enter(const ReelPlace& place, const std::function<void(Device)>& body) {
  const Device device = Device::cuda(static_cast<int>(place.gpu));
  const OnGpu selected(device.index());
  const RelaxedCapture relaxed;
  cuda::Capture redirected(device);
  std::call_once(cuda::for_device<std::once_flag>(device), await_flag, redirected.context);
  if (place.workspace != nullptr) throw_any_fault(redirected.context);
  redirected.context.stream = static_cast<cudaStream_t>(place.stream);
  body(device);
}

}  // namespace reel
