#pragma once

#include <optional>
#include <reel/autograd/tensor.hpp>

namespace reel {

/// One axis, a list of them, or by default all.
class REEL_API Axes {
 public:
  Axes() = default;
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Axes(T axis) : axes_(Dims{axis}) {}
  template <std::integral T>
  Axes(const std::vector<T>& axes) : axes_(Dims(axes)) {}
  Axes(std::initializer_list<Dims::Entry> axes) : axes_(Dims(axes)) {}
  Axes(const Dims& axes) : axes_(axes) {}

  /// As ascending positions in `shape`. Throws, naming `who`, for a bad or repeated axis.
  Dims in(const char* who, const Shape& shape) const;

 private:
  std::optional<Dims> axes_;
};

namespace detail {

/// Integers in braces, which look like axes. An overload that takes them is deleted where they
/// would fill an options struct instead.
template <int least>
struct Integers {
  template <std::integral... T>
    requires(sizeof...(T) >= least)
  Integers(T... /*values*/) {}
};

}  // namespace detail

/// Elements, and their positions along an axis as int64.
struct ValuesAndIndices {
  Tensor values, indices;
};

// With `keepdim`, the reduced axes stay in the result with size 1. 16-bit floats are accumulated in
// float32.

// These three give int64 for booleans and integers, but uint64 for uint64.
/// An empty sum is 0.
REEL_API Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// It passes over NaN.
REEL_API Tensor nansum(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// An empty product is 1. The gradient is exact at zeros.
REEL_API Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdim = false);

/// Whether any element is not 0. Of none, it is false.
REEL_API Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// Whether no element is 0. Of none, it is true.
REEL_API Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
REEL_API Tensor count_nonzero(const Tensor& x, const Axes& axes = {}, bool keepdim = false);

// The rest of this group throw for an empty axis.
/// NaN if any element is. Tied elements share the gradient equally.
REEL_API Tensor amax(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
REEL_API Tensor amin(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// The position, as int64, of the first NaN or else of the first largest element. Without an axis
/// it is the row-major position in the whole tensor.
REEL_API Tensor argmax(const Tensor& x, int axis, bool keepdim = false);
REEL_API Tensor argmin(const Tensor& x, int axis, bool keepdim = false);
inline Tensor argmax(const Tensor& x) { return argmax(x.flatten(), 0); }
inline Tensor argmin(const Tensor& x) { return argmin(x.flatten(), 0); }
/// The element that `argmax` finds, which gets the whole gradient.
REEL_API ValuesAndIndices max(const Tensor& x, int axis, bool keepdim = false);
REEL_API ValuesAndIndices min(const Tensor& x, int axis, bool keepdim = false);
inline Tensor max(const Tensor& x) { return amax(x); }
inline Tensor min(const Tensor& x) { return amin(x); }
// For a bound, use `maximum` and `minimum`.
void max(const Tensor& x, std::floating_point auto bound) = delete;
void min(const Tensor& x, std::floating_point auto bound) = delete;

// These give float32 for booleans and integers.
/// An empty mean is NaN.
REEL_API Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// It passes over NaN.
REEL_API Tensor nanmean(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
/// log(sum(exp(x))), without overflow. If all are -inf so is the result, and the gradient is 0.
REEL_API Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdim = false);

struct VarianceOptions {
  /// The squares are divided by their number less this.
  double correction = 1;
  bool keepdim = false;
};

REEL_API Tensor var(const Tensor& x, const Axes& axes = {}, const VarianceOptions& options = {});
/// The square root of `var`. Where it is 0, so is the gradient.
REEL_API Tensor stddev(const Tensor& x, const Axes& axes = {}, const VarianceOptions& options = {});
struct VarianceAndMean {
  Tensor var, mean;
};
REEL_API VarianceAndMean var_mean(const Tensor& x, const Axes& axes = {},
                                  const VarianceOptions& options = {});
// Write `{.keepdim = true}`: `{true}` would be the correction.
template <std::same_as<bool> T>
void var(const Tensor& x, const Axes& axes, std::initializer_list<T> keepdim) = delete;
template <std::same_as<bool> T>
void stddev(const Tensor& x, const Axes& axes, std::initializer_list<T> keepdim) = delete;
template <std::same_as<bool> T>
void var_mean(const Tensor& x, const Axes& axes, std::initializer_list<T> keepdim) = delete;

struct NormOptions {
  /// Above 0, and perhaps infinite.
  double p = 2;
  Axes axes{};
  bool keepdim = false;
};

/// sum(|x|^p)^(1/p). Where it is 0, so is the gradient.
REEL_API Tensor norm(const Tensor& x, const NormOptions& options = {});
// Write `{.axes = 1}` or `{.p = 1}`: `{1}` could mean either.
void norm(const Tensor& x, detail::Integers<1> axes) = delete;

}  // namespace reel
