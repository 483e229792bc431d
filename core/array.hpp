#pragma once

#include <memory>
#include <optional>
#include <reel/core/device.hpp>
#include <reel/core/dtype.hpp>
#include <reel/core/memory.hpp>
#include <reel/core/shape.hpp>

namespace reel {

/// A strided view of a buffer, unknown to the tape. It is what kernels read and write, and what a
/// `Tensor` holds. Strides count elements, and may be zero or negative.
class REEL_API Array {
 public:
  /// No array, as for a missing bias.
  Array() = default;
  Array(const Array&) = default;
  Array(Array&&) noexcept = default;
  Array& operator=(const Array&) = default;
  Array& operator=(Array&&) noexcept = default;
  /// Not inline, since a copy of it after every temporary slows the compiling of a model.
  ~Array();
  /// Contiguous and not initialised.
  static Array empty(const Shape& shape, DType type, Device device);
  /// A copy of contiguous host memory.
  static Array from_host(const void* values, const Shape& shape, DType type, Device device);
  /// A contiguous view of the device's memory at `data`, which must outlive it.
  static Array borrow(void* data, const Shape& shape, DType type, Device device);
  /// Not checked. The offset counts bytes.
  static Array view(std::shared_ptr<Buffer> buffer, int64_t offset, const Shape& shape,
                    const Dims& strides, DType type);
  /// A checked view of a user's memory, which `owner` may keep alive. It is never written.
  /// Without strides it is contiguous.
  static Array wrap(const void* data, const Shape& shape, const Dims& strides, DType type,
                    Device device, std::shared_ptr<const void> owner);

  bool defined() const { return buffer_ != nullptr; }
  const Shape& shape() const { return shape_; }
  const Dims& strides() const { return strides_; }
  int rank() const { return shape_.size(); }
  int64_t size(int axis) const { return shape_[check_axis("size", shape_, axis)]; }
  int64_t stride(int axis) const { return strides_[check_axis("stride", shape_, axis)]; }
  int64_t numel() const { return shape_.product(); }
  int64_t bytes() const { return numel() * size_of(type_); }
  DType dtype() const { return type_; }
  Device device() const { return buffer_->device(); }
  Buffer& buffer() const { return *buffer_; }
  const std::shared_ptr<Buffer>& shared_buffer() const { return buffer_; }
  /// The bytes from the start of the buffer to the first element.
  int64_t offset() const { return offset_; }

  /// The first element, in the device's memory. Null if the array is not defined. With a type,
  /// it throws for values that a compiled step has yet to compute.
  template <class T = std::byte>
  T* data() const {
    if (!defined()) return nullptr;
    if constexpr (!std::same_as<T, std::byte>) {
      if (buffer_->is_planned() || buffer_->role != Buffer::Role::value || buffer_->shard)
        check_is_computed();
    }
    return reinterpret_cast<T*>(buffer_->data() + offset_);
  }

  bool is_contiguous() const;
  /// Whether it may be overwritten unseen: contiguous, and the only handle on its buffer.
  bool is_reusable() const;

  // Views. They check their arguments, copy nothing, and are described at `Tensor`'s.
  Array permute(const Dims& axes) const;
  Array transpose(int first, int second) const;
  Array expand(const Shape& shape) const;
  Array slice(int axis, int64_t start, int64_t stop, int64_t step = 1) const;
  Array select(int axis, int64_t index) const;
  Array flip(int axis) const;
  Array unsqueeze(int axis) const;
  Array unfold(int axis, int64_t size, int64_t step) const;
  Array diagonal(int64_t offset, int first, int second) const;
  /// A view with that shape, if the strides allow one. One size may be -1.
  std::optional<Array> try_view(const Shape& shape) const;
  /// The same bytes as another type. The last axis must be contiguous; it grows or shrinks to fit.
  Array reinterpret(DType type) const;
  /// The elements at the same places of another buffer, which holds that type.
  Array in_buffer(std::shared_ptr<Buffer> other, DType type) const;
  /// All of a buffer that is not borrowed, along one axis.
  static Array whole(std::shared_ptr<Buffer> buffer, DType type);

  // These copy only if they must.
  Array reshape(const Shape& shape) const;
  Array contiguous() const;
  Array to(DType type) const;
  Array to(Device target) const;

  /// A contiguous copy.
  Array clone() const;
  /// Writes the elements to `destination` in row-major order. Waits for the device.
  void to_host(void* destination) const;

 private:
  Array(std::shared_ptr<Buffer> buffer, const Shape& shape, DType type);
  void check_is_computed() const;

  std::shared_ptr<Buffer> buffer_;
  int64_t offset_ = 0;  // bytes
  Shape shape_;
  Dims strides_;
  DType type_ = DType::float32;
};

/// Throws, naming `who`, if both are defined and on different devices.
REEL_API void check_same_device(const char* who, const Array& a, const Array& b);

}  // namespace reel
