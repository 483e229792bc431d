#pragma once

#include <optional>
#include <reel/autograd/tensor.hpp>

namespace reel {

/// One axis, a list of them, or by default all.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : axes_(Dims{axis}) {}
  Axes(std::initializer_list<Dims::Entry> axes) : axes_(Dims(axes)) {}
  Axes(const Dims& axes) : axes_(axes) {}

  /// As ascending positions in `shape`. Throws, naming `who`, for a bad or repeated axis.
  Dims in(const char* who, const Shape& shape) const;

 private:
  std::optional<Dims> axes_;
};

// With `keepdim`, the reduced axes stay in the result with size 1.

/// int64 for booleans and integers. 16-bit floats are added in float32. An empty sum is 0.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// float32 for booleans and integers. An empty mean is NaN.
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// NaN if any element is. Tied elements share the gradient equally. Throws for an empty axis.
Tensor amax(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
Tensor amin(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// The position, as int64, of the first NaN or else of the first largest element.
Tensor argmax(const Tensor& x, int axis, bool keepdim = false);

}  // namespace reel
