#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/indexing/weighted_rows.hpp>
#include <reel/autograd/ops/neural/fused_resampling.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

using Outside = GridOptions::Outside;

// The inputs that each output reads, as [taps, outputs]. `rows` count the input's positions.
struct Taps {
  Tensor rows, weights, is_outside;
};

// A place on an axis, and its derivative by the grid's coordinate.
struct Place {
  Expr at, slope;
};

Place brought_inside(Place place, double last, const GridOptions& options) {
  if (options.outside == Outside::zeros) return place;
  const double edge = options.align_corners ? 0 : 0.5, span = last + 2 * edge;
  if (options.outside == Outside::reflection && span > 0) {
    const Expr folded = remainder(place.at + edge, 2 * span) - span;
    place = {span - abs(folded) - edge, place.slope * -sign(folded)};
  }
  const Expr inside = minimum(maximum(place.at, 0), last);
  return {inside, where(inside == place.at, place.slope, 0)};
}

// One pass finds each tap and its distance from the place, which is piecewise linear in `unit`.
Taps taps_along(const Tensor& unit, int64_t size, const GridOptions& options) {
  const bool is_cubic = options.mode == Interpolation::cubic;
  const bool is_nearest = options.mode == Interpolation::nearest;
  const Shape shape{is_cubic ? 4 : (is_nearest ? 1 : 2), unit.size(0)};
  const auto last = static_cast<double>(size - 1);
  const double scale = (options.align_corners ? last : last + 1) / 2;
  Map map("grid_sample");
  Place place{map.read(unit.array()) * scale + last / 2, map.constant(scale, unit.dtype())};
  if (!is_cubic) place = brought_inside(place, last, options);
  const Expr step =
      (map.read(coordinates(shape, 0, unit.device())) - (is_cubic ? 1 : 0)).to(unit.dtype());
  const Expr below = is_nearest ? round(place.at) : floor(place.at);
  const Expr whole =
      is_cubic ? brought_inside({below + step, place.slope}, last, options).at : below + step;
  const Expr inside = minimum(maximum(whole, 0), last);
  // For the nearest, a distance of 0 that keeps a NaN.
  const Expr side = where(step > 0, -1, map.constant(is_nearest ? 0 : 1, unit.dtype()));
  const auto output = [&](const Expr& value, DType type) {
    const Array array = Array::empty(shape, type, unit.device());
    map.write(array, value);
    return Tensor(array);
  };
  Taps taps{output(inside, DType::int64), output((place.at - below - step) * side, unit.dtype()),
            output(abs(inside - whole) > 0, DType::boolean)};
  const Tensor slopes = output(place.slope * side, unit.dtype());
  map.run();
  const Tensor distances = record("grid_sample", taps.weights.array(), {unit},
                                  [slopes](Backward& b) { b.give(0, b.upstream() * slopes); });
  taps.weights = is_cubic ? detail::cubic_weights(distances, -0.75) : 1 - distances;
  return taps;
}

}  // namespace

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridOptions& options) {
  constexpr const char* who = "grid_sample";
  const Composite composite(who);
  const int axes = detail::spatial_axes(who, x);
  if (grid.rank() != x.rank() || grid.size(0) != x.size(0) || grid.size(-1) != axes ||
      !is_floating(grid.dtype()))
    fail(who, ": the grid is ", grid.dtype(), " ", grid.shape(), ", but for ", x.shape(),
         " it must be floating [", x.size(0), ", ", axes, " sizes, ", axes, "]");
  const DType type = lane_of(promote(x.dtype(), grid.dtype()));
  const Shape places = grid.shape().part(0, axes + 1);
  const std::vector<Tensor> units = unbind(grid.to(type).flatten(0, axes), 1);
  Taps all{Tensor(coordinates(places, 0, x.device())).flatten().unsqueeze(0), {}, {}};
  for (int i = 0; i < axes; ++i) {
    const Taps own = taps_along(units[axes - 1 - i], x.size(i + 1), options);
    all.rows = (all.rows.unsqueeze(1) * x.size(i + 1) + own.rows).flatten(0, 1);
    all.weights = i == 0 ? own.weights : (all.weights.unsqueeze(1) * own.weights).flatten(0, 1);
    all.is_outside =
        i == 0 ? own.is_outside : (all.is_outside.unsqueeze(1) | own.is_outside).flatten(0, 1);
  }
  const Tensor rows = index_select(x.flatten(0, axes).to(type), 0, all.rows);
  return detail::weighted_rows(rows, where(all.is_outside, 0, all.weights))
      .unflatten(0, places)
      .to(x.dtype());
}

Tensor affine_grid(const Tensor& theta, const Dims& sizes, bool align_corners) {
  const int axes = sizes.size();
  if (axes < 1 || theta.rank() != 3 || theta.size(1) != axes || theta.size(2) != axes + 1 ||
      !is_floating(theta.dtype()))
    fail("affine_grid: theta is ", theta.dtype(), " ", theta.shape(), ", but for the sizes ", sizes,
         " it must be floating [batch, ", axes, ", ", axes + 1, "]");
  const Autocast off(DType::float32);
  const TensorOptions options{lane_of(theta.dtype()), theta.device()};
  std::vector<Tensor> columns{ones(sizes, options)};
  for (int i = 0; i < axes; ++i) {
    const auto size = static_cast<double>(sizes[i]);
    const double end = align_corners && size > 1 ? 1 : 1 - 1 / size;
    const Tensor places = linspace(-end, end, sizes[i], options);
    columns.insert(columns.begin(),
                   places.reshape(Dims::filled(axes, 1).with(i, sizes[i])).expand(sizes));
  }
  const Tensor places = stack(columns, -1).flatten(0, -2);
  return matmul(places, theta.transpose(1, 2)).unflatten(1, sizes).to(theta.dtype());
}

}  // namespace reel
