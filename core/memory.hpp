#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <reel/core/device.hpp>
#include <vector>

namespace reel {

struct MemoryUse {
  int64_t live = 0;      // bytes in buffers that something holds
  int64_t peak = 0;      // the most that `live` has been
  int64_t reserved = 0;  // bytes taken from the system: live, or cached for reuse
};

REEL_API MemoryUse memory_use(Device device);
REEL_API void reset_peak_memory(Device device);
/// The bytes that new tensors could still take, the cached blocks included.
REEL_API int64_t free_memory(Device device);
/// Returns the cached blocks to the system.
REEL_API void empty_cache(Device device);

/// The CPU, and each GPU on which there has been a tensor.
REEL_API std::vector<Device> devices_in_use();

namespace detail {
struct LoweredCopy;
struct Shard;
}  // namespace detail

/// A block of one device's memory, from that device's cache.
class REEL_API Buffer {
 public:
  /// Throws `OutOfMemory`.
  Buffer(Device device, int64_t bytes);
  /// A buffer of a step that is being traced: it has a size, but no memory yet. Its address is
  /// as aligned as any that it will get.
  struct Planned {};
  Buffer(Device device, int64_t bytes, Planned /*tag*/);
  /// Its bytes are spread over the ranks of a job, so it has no address.
  Buffer(Device device, int64_t bytes, std::shared_ptr<detail::Shard> own);
  /// Borrows memory that outlives the buffer, or that `owner` keeps alive.
  Buffer(Device device, void* borrowed, std::shared_ptr<const void> owner = nullptr)
      : data_(static_cast<std::byte*>(borrowed)), owner_(std::move(owner)), device_(device) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  std::byte* data() const { return data_; }
  Device device() const { return device_; }
  bool owned() const { return capacity_ > 0; }
  /// 0 if it is borrowed.
  int64_t bytes() const { return bytes_; }

  bool is_planned() const { return planned_; }
  /// Puts a planned buffer in memory that something else owns.
  void place(std::byte* data) { data_ = data; }
  /// Gives a planned buffer memory of its own. `exact` memory is not rounded up, and never cached.
  void allocate(bool exact = false);

  /// A weight's buffer changes only with its version, so it may keep a 16-bit copy. It is retired
  /// when the weight moves to another, or is destroyed. What a step leaves behind when it fails is
  /// abandoned.
  enum class Role : uint8_t { value, weight, retired, abandoned };
  Role role = Role::value;
  std::shared_ptr<detail::LoweredCopy> lowered;
  std::shared_ptr<detail::Shard> shard;  // null unless it is sharded

  /// Buffers are numbered in the order in which they are made.
  uint64_t serial() const { return serial_; }
  static uint64_t next_serial();

  /// Counts changes in place, so that a tensor made before one can refuse to be used.
  uint64_t version() const { return version_; }
  void set_version(uint64_t version) { version_ = version; }

 private:
  std::byte* data_ = nullptr;
  int64_t bytes_ = 0, capacity_ = 0;
  uint64_t serial_ = next_serial();
  uint64_t version_ = 0;
  std::shared_ptr<const void> owner_;
  Device device_;
  bool planned_ = false, exact_ = false;
};

}  // namespace reel
