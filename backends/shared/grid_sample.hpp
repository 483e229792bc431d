// The taps of a `call::GridSample`: the positions that a point reads, and their weights.
#pragma once

#include <algorithm>
#include <reel/core/detail/scalar.hpp>
#include <reel/core/dispatch/table.hpp>

namespace reel {

struct GridTap {
  int at;               // or -1 beyond an edge
  float weight, slope;  // the last is the weight's derivative by the grid's coordinate
};

class GridAxis {
 public:
  using Outside = call::GridSample::Outside;

  GridAxis() = default;
  GridAxis(const call::GridSample& call, int64_t size)
      : last_(static_cast<float>(size - 1)),
        edge_(call.align_corners ? 0 : 0.5F),
        span_(last_ + 2 * edge_) {}

  REEL_SHARED int size() const { return static_cast<int>(last_) + 1; }

  /// The kth of `count`. For a coordinate that is NaN, it is at 0 with a weight of NaN.
  template <int count>
  REEL_SHARED GridTap tap(float unit, int k, Outside outside) const {
    Place place{unit * (span_ / 2) + last_ / 2, span_ / 2};
    if (count < 4) place = brought_inside(place, outside);
    const auto step = static_cast<float>(count == 4 ? k - 1 : k);
    const float below = count == 1 ? scalar::math::rint(place.at) : scalar::math::floor(place.at);
    const float whole = count == 4 ? brought_inside({below + step, 0}, outside).at : below + step;
    const float inside = std::min(last_, std::max(0.F, whole));  // 0 for NaN
    const int at =
        static_cast<int>(inside) | -static_cast<int>(scalar::math::abs(inside - whole) > 0);
    const float side = step > 0 ? -1 : 1, d = (place.at - below - step) * side;
    if (count == 1) return {at, 1 + 0 * d, 0};
    if (count == 2) return {at, 1 - d, -side * place.slope};
    const bool is_near = d <= 1;  // Keys's kernel, for a = -0.75
    return {
        at, is_near ? (1.25F * d - 2.25F) * d * d + 1 : -0.75F * (((d - 5) * d + 8) * d - 4),
        (is_near ? (3.75F * d - 4.5F) * d : -0.75F * ((3 * d - 10) * d + 8)) * side * place.slope};
  }

 private:
  struct Place {
    float at, slope;
  };

  REEL_SHARED Place brought_inside(Place place, Outside outside) const {
    if (outside == Outside::zeros) return place;
    if (outside == Outside::reflection) {
      const float from_edge = place.at + edge_, period = std::max(2 * span_, 1.F);
      const float folded = from_edge - period * scalar::math::floor(from_edge / period) - span_;
      place = {span_ - scalar::math::abs(folded) - edge_, folded > 0 ? -place.slope : place.slope};
    }
    return {scalar::minimum(scalar::maximum(place.at, 0.F), last_),
            ((place.at > 0) & (place.at < last_)) ? place.slope : 0};
  }

  float last_, edge_, span_;
};

/// A call's sizes. Its axes are in the order of the grid's coordinates, from the innermost.
struct GridProblem {
  GridAxis axes[3];
  GridAxis::Outside outside;
  int64_t samples, points, positions, channels;  // the middle two in one sample

  explicit GridProblem(const call::GridSample& call)
      : axes{},
        outside(call.outside),
        samples(call.x.size(0)),
        points(call.grid.size(1)),
        positions(call.x.numel() / samples / call.x.size(-1)),
        channels(call.x.size(-1)) {
    for (int i = 0; i < call.grid.size(2); ++i) axes[i] = {call, call.x.size(-2 - i)};
  }
};

/// One point's taps. A kernel takes it as its template parameter.
template <int Axes, int Count>
struct GridPatch {
  static constexpr int axes = Axes, count = Count;
  GridTap taps[Axes][Count];

  /// Calls `f(position, weight, slopes)` for those that are inside, with a slope for each axis.
  template <int axis = Axes - 1, class F>
  REEL_SHARED void for_each(const GridProblem& problem, const F& f, int outer = 0, float weight = 1,
                            const float* outer_slopes = nullptr) const {
    for (int k = 0; k < Count; ++k) {
      const GridTap& tap = taps[axis][k];
      if (tap.at < 0) continue;
      float slopes[Axes];
      slopes[axis] = weight * tap.slope;
      for (int i = axis + 1; i < Axes; ++i) slopes[i] = outer_slopes[i] * tap.weight;
      const int position = outer * problem.axes[axis].size() + tap.at;
      if constexpr (axis == 0) {
        f(position, weight * tap.weight, slopes);
      } else {
        for_each<axis - 1>(problem, f, position, weight * tap.weight, slopes);
      }
    }
  }
};

/// Calls `f(patch)` with one of the call's type.
template <class F>
void with_patch(const call::GridSample& call, F f) {
  const bool is_flat = call.grid.size(2) == 2;
  if (call.taps == 1) return is_flat ? f(GridPatch<2, 1>()) : f(GridPatch<3, 1>());
  if (call.taps == 2) return is_flat ? f(GridPatch<2, 2>()) : f(GridPatch<3, 2>());
  return f(GridPatch<2, 4>());
}

inline const char* needs_usual_grid(const call::GridSample& call) {
  const int64_t axes = call.grid.size(2);
  if (call.x.dtype() != DType::float32) return "it is float64";
  if (axes != 2 && (axes != 3 || call.taps == 4))
    return "it has over three axes, or three with cubic taps";
  const Shape sizes = call.x.shape().part(1, call.x.rank() - 1);
  return unless(
      sizes.product() <= INT32_MAX && *std::max_element(sizes.begin(), sizes.end()) <= 1 << 24,
      "a sample is too large");
}

}  // namespace reel
