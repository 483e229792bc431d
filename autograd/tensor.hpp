#pragma once

#include <reel/core/array.hpp>
#include <reel/core/error.hpp>
#include <utility>
#include <vector>

namespace reel {

/// What a tape knows a tensor by.
struct Link {
  static constexpr uint64_t constant = 0;
  static constexpr uint64_t parameter = 1;

  uint64_t source = constant;  // one of the two above, or the number of a recording
  int64_t slot = 0;            // the parameter's identity, or the place in that recording

  auto operator<=>(const Link&) const = default;
};

/// An n-dimensional array with the manners of a value: copying one is cheap, and nothing done to
/// one changes another. Views are methods, and arithmetic is free functions. An axis may be
/// negative, to count from the last.
class Tensor {
 public:
  /// No tensor, as for a missing bias.
  Tensor() = default;
  /// A constant, unless `link` says otherwise.
  explicit Tensor(Array array, Link link = {})
      : array_(std::move(array)),
        version_(array_.defined() ? array_.buffer().version() : 0),
        link_(link) {}

  bool defined() const { return array_.defined(); }
  const Shape& shape() const { return array_.shape(); }
  int rank() const { return array_.rank(); }
  int64_t size(int axis) const { return array_.size(axis); }
  int64_t numel() const { return array_.numel(); }
  DType dtype() const { return array_.dtype(); }
  Device device() const;

  /// The elements in row-major order, cast to T. Waits for the device.
  template <Element T>
  std::vector<T> to_vector() const {
    if constexpr (std::same_as<T, bool>) {
      const std::vector<uint8_t> bytes = detach().to(DType::boolean).to_vector<uint8_t>();
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<T> values(numel());
      array().to(dtype_of<T>()).to_host(values.data());
      return values;
    }
  }

  /// The only element, cast to T. Waits for the device.
  template <Element T = float>
  T item() const {
    if (numel() != 1) fail("item: the tensor has the shape ", shape(), ", not one element");
    return to_vector<T>()[0];
  }

  /// The same elements in another shape, in which one size may be -1. Copies only if it must.
  Tensor reshape(const Shape& shape) const;
  /// Merges the axes `first` to `last`.
  Tensor flatten(int first = 0, int last = -1) const;
  /// Axis i of the result is axis `axes[i]` of this.
  Tensor permute(const Dims& axes) const;
  Tensor transpose(int first, int second) const;
  /// Repeats axes of size 1, and adds axes in front, without a copy. A size of -1 is kept.
  Tensor expand(const Shape& shape) const;
  Tensor unsqueeze(int axis) const;
  /// Removes an axis, which must have size 1.
  Tensor squeeze(int axis) const;
  /// Python's `[start:stop:step]`: bounds may be negative, and are clipped to the axis.
  Tensor slice(int axis, int64_t start, int64_t stop = INT64_MAX, int64_t step = 1) const;
  /// One position of an axis, which is removed.
  Tensor select(int axis, int64_t index) const;
  Tensor flip(int axis) const;
  /// Windows of `size` at steps of `step`. `axis` counts the windows; a new last axis runs in one.
  Tensor unfold(int axis, int64_t size, int64_t step = 1) const;

  /// A cast. A float outside the range of int32 or int64 saturates, and NaN gives 0.
  Tensor to(DType type) const;
  Tensor to(Device target) const;
  Tensor contiguous() const;
  /// A copy. Of a `Parameter`, it is a snapshot that later updates leave alone.
  Tensor clone() const;
  /// The same elements as a constant.
  Tensor detach() const { return Tensor(array()); }

  /// For writing operations. Throws if there is no tensor, or if it views a `Parameter` that has
  /// been updated since.
  const Array& array() const {
    if (!defined() || array_.buffer().version() != version_) unusable();
    return array_;
  }
  /// Gives up the array, so that an operation may reuse its buffer.
  Array release() && {
    array();
    return std::move(array_);
  }
  Link link() const { return link_; }

 private:
  [[noreturn]] void unusable() const;

  Array array_;
  uint64_t version_ = 0;
  Link link_;
};

}  // namespace reel
