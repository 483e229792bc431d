// Allocation, transfers, waiting, and the host's side of faults.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <reel/backends/cuda/runtime/context.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

// Uploads go through a ring of pinned pages, each with an event for its last copy. The ring grows
// rather than wait for the GPU, so that the next batch is sent while a step runs.
class Staging {
 public:
  void upload(cudaStream_t stream, std::byte* to, const std::byte* from, int64_t bytes) {
    const std::lock_guard lock(mutex_);
    for (int64_t done = 0; done < bytes;) {
      if (used_ == page_bytes) turn_page(stream);
      const int64_t count = std::min(bytes - done, page_bytes - used_);
      std::byte* pinned = static_cast<std::byte*>(pages_.back().memory) + used_;
      std::memcpy(pinned, from + done, count);
      check(cudaMemcpyAsync(to + done, pinned, count, cudaMemcpyHostToDevice, stream),
            "copy to the GPU");
      used_ += round_up(count, 256);
      done += count;
    }
  }

 private:
  static constexpr int64_t page_bytes = 4 << 20;
  static constexpr size_t most_pages = 64;

  struct Page {
    void* memory = nullptr;
    cudaEvent_t copied = nullptr;
  };

  static Page new_page() {
    Page page;
    check(cudaEventCreateWithFlags(&page.copied, cudaEventDisableTiming), "make an event");
    check(cudaHostAlloc(&page.memory, page_bytes, cudaHostAllocDefault), "allocate pinned memory");
    return page;
  }

  void turn_page(cudaStream_t stream) {
    if (!pages_.empty()) check(cudaEventRecord(pages_.back().copied, stream), "record an event");
    if (pages_.empty() ||
        (pages_.size() < most_pages && cudaEventQuery(pages_[0].copied) == cudaErrorNotReady)) {
      pages_.push_back(new_page());
    } else {
      check(cudaEventSynchronize(pages_[0].copied), "finish a copy");
      std::ranges::rotate(pages_, pages_.begin() + 1);
    }
    used_ = 0;
  }

  std::mutex mutex_;
  std::vector<Page> pages_;  // the last is being filled
  int64_t used_ = page_bytes;
};

void* allocate(Device device, int64_t bytes) {
  if (static_cast<size_t>(bytes) > context(device).memory_bytes) return nullptr;
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // so that the next launch is not blamed
    return nullptr;
  }
  check(status, "allocate");
  return data;
}

int64_t free_bytes(Device device) {
  context(device);
  size_t unused = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&unused, &total), "measure its memory");
  return static_cast<int64_t>(unused);
}

// These two cannot fail usefully: destructors call them, perhaps after CUDA has shut down.
void drain(Device device) {
  const auto no_capture = Capture::exclude();
  cudaSetDevice(device.index());
  cudaDeviceSynchronize();
}

void release(Device device, void* data) {
  const auto no_capture = Capture::exclude();
  drain(device);
  cudaFree(data);
}

bool reaches(Device device, const void* data) {
  context(device);
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, data), "look up a pointer");
  const bool elsewhere =
      attributes.type == cudaMemoryTypeDevice && attributes.device != device.index();
  return attributes.type != cudaMemoryTypeUnregistered && !elsewhere;
}

void wait(Device device) {
  check(cudaStreamSynchronize(context(device).stream), "finish its work");
}

Fault take_fault(Device device) {
  const Context& gpu = context(device);
  const std::atomic_ref kind(gpu.faults.record->kind);
  if (kind.load() == Fault::Kind::none) return {};
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  wait(device);  // the work already queued must see the flag still raised
  const Fault fault = *gpu.faults.record;
  kind.store(Fault::Kind::none);
  check(cudaMemsetAsync(gpu.faults.flag, 0, sizeof(int32_t), gpu.stream), "clear memory");
  return fault;
}

}  // namespace

const Installer installer([](Table& table) {
  table.allocate = allocate;
  table.release = release;
  table.free_bytes = free_bytes;
  table.upload = [](Device device, void* to, const void* from, int64_t bytes) {
    for_device<Staging>(device).upload(context(device).stream, static_cast<std::byte*>(to),
                                       static_cast<const std::byte*>(from), bytes);
  };
  table.download = [](Device device, void* to, const void* from, int64_t bytes) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, context(device).stream),
          "copy from the GPU");
  };
  table.entry<call::Copy>().run = [](const call::Copy& call) {
    check(cudaMemcpyAsync(call.to.data(), call.from.data(), call.from.bytes(), cudaMemcpyDefault,
                          context(call.to.device()).stream),
          "copy");
  };
  table.wait = wait;
  table.drain = drain;
  table.reaches = reaches;
  table.take_fault = take_fault;
  table.fault_flag = [](Device device) { return context(device).faults.flag; };
});

}  // namespace reel::cuda
