// Adaptive pooling and interpolation. In the composed forms, along each axis in turn, an output
// takes a few inputs, whose positions and weights are computed on the device.
#include <algorithm>
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/neural/fused_resampling.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/exporter.hpp>

namespace reel {
namespace {

using Kind = call::Resample::Kind;

// The inputs at `positions` [outputs, taps], which are first clamped. The taps follow `axis`.
Tensor taps_of(const Tensor& x, int axis, const Tensor& positions) {
  return index_select(x, axis, clamp(positions, 0, x.size(axis) - 1));
}

Tensor weighted(const Tensor& x, int axis, const Tensor& positions, const Tensor& weights) {
  const Shape shape =
      Dims::filled(x.rank() + 1, 1).with(axis, weights.size(0)).with(axis + 1, weights.size(1));
  const Tensor factors = weights.to(x.dtype()).reshape(shape);
  return sum(taps_of(x, axis, positions) * factors, axis + 1);
}

// Each output's window. One that is shorter than the longest repeats its last position.
struct AdaptiveWindows {
  Tensor positions, shares;

  AdaptiveWindows(int64_t inputs, int64_t outputs, Device device) {
    const Tensor i = arange(outputs, device).unsqueeze(1);
    const Tensor first = floor_divide(i * inputs, outputs);
    const Tensor end = floor_divide((i + 1) * inputs + outputs - 1, outputs);
    const Tensor all = first + arange(ceil_div(inputs, outputs) + 1, device);
    positions = minimum(all, end - 1);
    shares = (all < end).to(DType::float64) / (end - first);
  }
};

// `given_step` is as in `call::Resample`.
Tensor interpolate_axis(const Tensor& x, int axis, int64_t size, double given_step,
                        const InterpolateOptions& options) {
  const Tensor i = arange(size, x.device());
  const Tensor place = i.to(DType::float64).unsqueeze(1);
  if (options.mode == Interpolation::nearest)
    return taps_of(x, axis,
                   given_step > 0 ? (place * given_step + 1e-9).to(DType::int64).squeeze(1)
                                  : floor_divide(i * x.size(axis), size));
  const auto inputs = static_cast<double>(x.size(axis));
  const auto outputs = static_cast<double>(size);
  double step = given_step > 0 ? given_step : inputs / outputs;
  if (options.align_corners) step = size > 1 ? (inputs - 1) / (outputs - 1) : 0;
  const Tensor centre =
      options.align_corners && !options.antialias ? place * step : (place + 0.5) * step - 0.5;
  const double width = options.antialias ? std::max(step, 1.0) : 1;
  const bool is_cubic = options.mode == Interpolation::cubic;
  const auto reach = static_cast<int64_t>(std::ceil((is_cubic ? 2 : 1) * width));
  const Tensor positions = floor(centre) + arange(1 - reach, 1 + reach, x.device());
  const Tensor distance = minimum(abs(positions - centre) / width, is_cubic ? 2 : 1);
  Tensor weights =
      is_cubic ? detail::cubic_weights(distance, options.antialias ? -0.5 : -0.75) : 1 - distance;
  if (options.antialias) {
    weights = where((positions >= 0) & (positions < inputs), weights, 0);
    weights /= sum(weights, 1, true);
  }
  return weighted(x, axis, positions.to(DType::int64), weights);
}

// Applies `resize(y, axis, size)` from the last spatial axis to the first: where the size changes,
// or else `always`, as for an export, whose sizes may be others.
template <class Resize>
Tensor resize_each(const char* who, const Tensor& x, const PerAxis& wanted, bool widen,
                   Resize resize, bool always = exporter() != nullptr) {
  const Dims sizes = wanted.for_axes(detail::spatial_axes(who, x), who, "size", 1);
  Tensor y = widen ? x.to(lane_of(x.dtype())) : x;
  for (int axis = sizes.size(); axis > 0; --axis) {
    if (always || y.size(axis) != sizes[axis - 1]) y = resize(y, axis, sizes[axis - 1]);
  }
  return y.to(x.dtype());
}

// Not defined if the device has no kernel for it.
Tensor fused_resize(const char* who, const Tensor& x, const PerAxis& wanted,
                    const call::Resample& settings) {
  Shape shape = wanted.for_axes(detail::spatial_axes(who, x), who, "size", 1);
  shape.insert(0, x.size(0));
  shape.push_back(x.size(-1));
  if (shape == x.shape() && exporter() == nullptr) return x;
  return detail::fused_resample(who, x, shape, settings);
}

// The steps are those of `call::Resample`.
Tensor resized(const Tensor& x, const PerAxis& sizes, const std::array<double, 3>& steps,
               const InterpolateOptions& options) {
  const bool nearest = options.mode == Interpolation::nearest;
  if (nearest && (options.align_corners || options.antialias))
    fail("interpolate: ", options.antialias ? "antialias" : "align_corners",
         " needs a linear or cubic mode");
  const Kind kind =
      nearest ? Kind::nearest : (options.mode == Interpolation::cubic ? Kind::cubic : Kind::linear);
  const call::Resample settings{.kind = kind,
                                .align_corners = options.align_corners,
                                .antialias = options.antialias,
                                .steps = {steps[0], steps[1], steps[2]}};
  // ONNX's `Resize` finds the nearest pixel in float32, and so sometimes another.
  const bool exports = exporter() != nullptr, has_steps = std::ranges::max(steps) > 0;
  if (!exports || !(nearest || has_steps || options.antialias)) {
    if (Tensor y = fused_resize("interpolate", x, sizes, settings); y.defined()) return y;
  }
  const auto resize = [&](const Tensor& y, int axis, int64_t size) {
    return interpolate_axis(y, axis, size, steps[axis + 4 - x.rank()], options);
  };
  return resize_each("interpolate", x, sizes, !nearest, resize, exports && !has_steps);
}

}  // namespace

Tensor detail::cubic_weights(const Tensor& distance, double a) {
  const Tensor& d = distance;
  return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4));
}

Tensor adaptive_max_pool(const Tensor& x, const PerAxis& sizes) {
  return resize_each(
      "adaptive_max_pool", x, sizes, false, [](const Tensor& y, int axis, int64_t size) {
        if (y.size(axis) % size == 0) return max(y.unflatten(axis, {size, -1}), axis + 1).values;
        return max(taps_of(y, axis, AdaptiveWindows(y.size(axis), size, y.device()).positions),
                   axis + 1)
            .values;
      });
}

Tensor adaptive_avg_pool(const Tensor& x, const PerAxis& sizes) {
  constexpr const char* who = "adaptive_avg_pool";
  const int axes = detail::spatial_axes(who, x);
  if (sizes.for_axes(axes, who, "size", 1) == Dims::filled(axes, 1)) {
    return mean(x, Dims{1, 2, 3}.part(0, axes), true).to(x.dtype());
  }
  if (Tensor y = fused_resize(who, x, sizes, {Kind::adaptive_pool}); y.defined()) return y;
  return resize_each(who, x, sizes, true, [](const Tensor& y, int axis, int64_t size) {
    if (y.size(axis) % size == 0) return mean(y.unflatten(axis, {size, -1}), axis + 1);
    const AdaptiveWindows windows(y.size(axis), size, y.device());
    return weighted(y, axis, windows.positions, windows.shares);
  });
}

Tensor interpolate(const Tensor& x, const PerAxis& sizes, const InterpolateOptions& options) {
  return resized(x, sizes, {}, options);
}

Tensor interpolate_by(const Tensor& x, const std::vector<double>& factors,
                      const InterpolateOptions& options) {
  const int axes = detail::spatial_axes("interpolate", x);
  if (factors.size() != 1 && std::ssize(factors) != axes)
    fail("interpolate: there are ", factors.size(), " factors for ", x.shape());
  Dims sizes;
  std::array<double, 3> steps{};
  for (int i = 0; i < axes; ++i) {
    const double factor = factors[i % factors.size()],
                 size = factor * static_cast<double>(x.size(i + 1));
    if (!(size >= 1 && size <= INT32_MAX))
      fail("interpolate: a factor of ", factor, " gives axis ", i + 1, " of ", x.shape(),
           " a size of ", size);
    sizes.push_back(static_cast<int64_t>(size));
    // An export's size may be one that leaves a fraction.
    const double whole = exporter() != nullptr ? factor : size;
    if (whole != std::floor(whole)) steps[3 - axes + i] = 1 / factor;
  }
  return resized(x, sizes, steps, options);
}

}  // namespace reel
