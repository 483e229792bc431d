// The reductions that are composed from others. They work in at least float32, since a sum of
// 16-bit floats may overflow where the result does not.
#include <algorithm>
#include <cmath>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/reductions/population.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/algorithms/reduce.hpp>

namespace reel {
namespace {

DType result_type(const Tensor& x) {
  if (!is_floating(x.dtype())) return DType::float32;
  return Autocast::type() == DType::float32 ? x.dtype() : lane_of(x.dtype());
}

Tensor widened(const Tensor& x) { return x.to(lane_of(result_type(x))); }

double count_along(const Tensor& x, const Dims& axes) {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= x.size(static_cast<int>(axis));
  return static_cast<double>(count);
}

// x^power for x >= 0, with a gradient of 0 at 0.
Tensor flat_at_zero(const Tensor& x, double power) {
  const Tensor zero = x == 0;
  return where(zero, 0, pow(where(zero, 1, x), power));
}

Tensor wide_variance(const char* who, const Tensor& x, const Axes& wanted,
                     const VarianceOptions& options) {
  const Dims axes = wanted.in(who, x.shape());
  const Tensor wide = is_floating(x.dtype()) ? widened(x) : x.to(DType::float64);
  // The deviations add up to 0, so the mean has no part in the first derivative.
  const Tensor deviation =
      Population(who, wide, axes).centred(wide, !needs_second_derivative()).deviation;
  const Tensor squares = sum(square(deviation), axes, options.keepdim);
  return squares / std::max(0.0, count_along(x, axes) - options.correction);
}

}  // namespace

Tensor mean(const Tensor& x, const Axes& axes, bool keepdim) {
  const Composite composite("mean");
  const double count = count_along(x, axes.in("mean", x.shape()));
  const bool exact = !is_floating(x.dtype()) && size_of(x.dtype()) < 8;
  return (sum(exact ? x : widened(x), axes, keepdim) / count).to(result_type(x));
}

Tensor nansum(const Tensor& x, const Axes& axes, bool keepdim) {
  return sum(masked_fill(x, isnan(x), 0), axes, keepdim);
}

Tensor nanmean(const Tensor& x, const Axes& axes, bool keepdim) {
  const Composite composite("nanmean");
  return (nansum(widened(x), axes, keepdim) / count_nonzero(~isnan(x), axes, keepdim))
      .to(result_type(x));
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdim) {
  const Composite composite("logsumexp");
  const Dims list = axes.in("logsumexp", x.shape());
  const Tensor wide = widened(x);
  const Tensor peak(reduce(Scalar::maximum, wide.array(), list));
  const Tensor shift = where(isinf(peak), 0, peak);
  const Tensor total = sum(exp(wide - shift), list, keepdim);
  const Tensor nothing = total == 0;
  const Tensor result = log(where(nothing, 1, total)) + shift.reshape(total.shape());
  return where(nothing, -INFINITY, result).to(result_type(x));
}

Tensor var(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const Composite composite("var");
  return wide_variance("var", x, axes, options).to(result_type(x));
}

VarianceAndMean var_mean(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  return {var(x, axes, options), mean(x, axes, options.keepdim)};
}

Tensor stddev(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const Composite composite("stddev");
  return flat_at_zero(wide_variance("stddev", x, axes, options), 0.5).to(result_type(x));
}

Tensor norm(const Tensor& x, const NormOptions& options) {
  const Composite composite("norm");
  const double p = options.p;
  if (!(p > 0)) fail("norm: p is ", p, ", but must be above 0");
  const Dims list = options.axes.in("norm", x.shape());
  const Tensor wide = widened(x);
  if (std::isinf(p) && x.numel() > 0)
    return amax(abs(wide), list, options.keepdim).to(result_type(x));
  if (p == 1) return sum(abs(wide), list, options.keepdim).to(result_type(x));
  const Tensor powers = p == 2 ? square(wide) : flat_at_zero(abs(wide), p);
  return flat_at_zero(sum(powers, list, options.keepdim), 1 / p).to(result_type(x));
}

}  // namespace reel
