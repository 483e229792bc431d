// A caching allocator for each device. All of a device's work runs in order on one stream, so a
// block can be reused as soon as its buffer dies.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/memory.hpp>
#include <vector>

namespace reel {
namespace {

// Block sizes go up in sixteenths of a power of two, so ever-changing shapes share a few sizes.
constexpr int steps_per_octave = 16;
constexpr int64_t smallest_block = 512;
constexpr int size_classes = 54 * steps_per_octave;

int64_t class_bytes(int size_class) {
  const int64_t step = smallest_block / steps_per_octave << (size_class / steps_per_octave);
  return step * (steps_per_octave + size_class % steps_per_octave);
}

int class_of(int64_t bytes) {
  if (bytes <= smallest_block) return 0;
  const auto octave = static_cast<int>(std::bit_width(uint64_t((bytes - 1) / smallest_block))) - 1;
  const int64_t step = smallest_block / steps_per_octave << octave;
  return (octave - 1) * steps_per_octave + static_cast<int>(ceil_div(bytes, step));
}

// With REEL_NO_MEMORY_CACHE set, each buffer is an exact allocation of its own, so that memory
// checkers see an access past its end.
bool caching() {
  static const bool enabled = std::getenv("REEL_NO_MEMORY_CACHE") == nullptr;
  return enabled;
}

struct Block {
  void* data;
  int64_t bytes;
  bool exact = false;
};

class Cache {
 public:
  Block take(Device device, int64_t bytes, bool exact) {
    const std::lock_guard lock(mutex_);
    Block block{nullptr, bytes};
    if (caching() && !exact) block = reuse(class_of(bytes));
    if (block.data == nullptr) block.data = reserve(device, block.bytes);
    use_.live += block.bytes;
    use_.peak = std::max(use_.peak, use_.live);
    most_live_ = std::max(most_live_, use_.live);
    return block;
  }

  void give(Device device, Block block) {
    const std::lock_guard lock(mutex_);
    use_.live -= block.bytes;
    if (!caching() || block.exact) return release(device, block);
    try {
      free_[class_of(block.bytes)].push_back(block.data);
    } catch (const std::bad_alloc&) {  // a destructor must not throw
      release(device, block);
    }
  }

  MemoryUse use() {
    const std::lock_guard lock(mutex_);
    return use_;
  }

  void reset_peak() {
    const std::lock_guard lock(mutex_);
    use_.peak = use_.live;
  }

  void clear(Device device) {
    const std::lock_guard lock(mutex_);
    trim(device, 0);
    most_live_ = use_.live;
  }

 private:
  // A cached block of up to twice the size, or else no data and the size to reserve.
  Block reuse(int wanted) {
    for (int c = wanted; c < std::min(wanted + steps_per_octave, size_classes); ++c) {
      if (free_[c].empty()) continue;
      void* data = free_[c].back();
      free_[c].pop_back();
      return {data, class_bytes(c)};
    }
    return {nullptr, class_bytes(wanted)};
  }

  void* reserve(Device device, int64_t bytes) {
    // What is reserved stays within a bound set by the most that was ever needed at once.
    constexpr int64_t slack = int64_t{128} << 20;
    const int64_t needed = std::max(most_live_, use_.live + bytes);
    trim(device, needed + needed / 4 + slack - bytes);
    void* data = table(device).allocate(device, bytes);
    if (data == nullptr) {
      trim(device, 0);
      data = table(device).allocate(device, bytes);
    }
    if (data == nullptr) {
      throw OutOfMemory(message("out of memory on ", device, ": cannot allocate ", bytes >> 20,
                                " MiB with ", use_.live >> 20, " MiB in use"));
    }
    use_.reserved += bytes;
    return data;
  }

  void release(Device device, Block block) {
    table(device).release(device, block.data);
    use_.reserved -= block.bytes;
  }

  // Releases cached blocks, the largest first, until at most `limit` bytes are reserved.
  void trim(Device device, int64_t limit) {
    for (int c = size_classes - 1; c >= 0 && use_.reserved > limit; --c) {
      for (; !free_[c].empty() && use_.reserved > limit; free_[c].pop_back()) {
        release(device, {free_[c].back(), class_bytes(c)});
      }
    }
  }

  std::mutex mutex_;
  std::vector<std::vector<void*>> free_{size_classes};
  MemoryUse use_;
  int64_t most_live_ = 0;  // like `use_.peak`, but users do not reset it
};

std::atomic<uint64_t> gpus_in_use{0};

void note_use(Device device) {
  if (device.is_cuda())
    gpus_in_use.fetch_or(uint64_t{1} << device.index(), std::memory_order_relaxed);
}

// Never destroyed: a static tensor may die after this file's statics.
Cache& cache(Device device) {
  static auto* const host = new Cache;
  if (device.is_cpu()) return *host;
  note_use(device);
  static auto* const gpus = new std::vector<Cache>(cuda_backend().problems.size());
  return (*gpus)[device.index()];
}

}  // namespace

MemoryUse memory_use(Device device) { return cache(device).use(); }
void reset_peak_memory(Device device) { cache(device).reset_peak(); }
int64_t free_memory(Device device) {
  const MemoryUse use = memory_use(device);
  return table(device).free_bytes(device) + use.reserved - use.live;
}

void empty_cache(Device device) { cache(device).clear(device); }

std::vector<Device> devices_in_use() {
  std::vector<Device> devices{Device::cpu()};
  for (uint64_t rest = gpus_in_use; rest != 0; rest &= rest - 1)
    devices.push_back(Device::cuda(std::countr_zero(rest)));
  return devices;
}

uint64_t Buffer::next_serial() {
  static std::atomic<uint64_t> count{0};
  return count.fetch_add(1, std::memory_order_relaxed);
}

Buffer::Buffer(Device device, int64_t bytes) : bytes_(bytes), device_(device) { allocate(); }

Buffer::Buffer(Device device, int64_t bytes, Planned /*tag*/)
    : bytes_(bytes), device_(device), planned_(true) {
  alignas(256) static std::byte nowhere{};
  data_ = &nowhere;
  note_use(device);
}

std::atomic<bool> has_shards = false;

Buffer::Buffer(Device device, int64_t bytes, std::shared_ptr<detail::Shard> own)
    : shard(std::move(own)), bytes_(bytes), device_(device) {
  has_shards = true;
}

void Buffer::allocate(bool exact) {
  const Block block = bytes_ > 0 ? cache(device_).take(device_, bytes_, exact) : Block{};
  data_ = static_cast<std::byte*>(block.data);
  capacity_ = block.bytes;
  planned_ = false;
  exact_ = exact;
}

Buffer::~Buffer() {
  if (owned()) cache(device_).give(device_, {data_, capacity_, exact_});
  if (owner_) table(device_).drain(device_);  // work that is still queued may read the memory
}

}  // namespace reel
