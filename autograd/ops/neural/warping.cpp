#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/elementwise/formula.hpp>
#include <reel/autograd/ops/neural/fused_resampling.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

using Outside = GridOptions::Outside;

int tap_count(const GridOptions& options) {
  if (options.mode == Interpolation::nearest) return 1;
  return options.mode == Interpolation::cubic ? 4 : 2;
}

// The inputs that each output reads, as [taps, outputs]. `rows` count the input's positions.
struct Taps {
  Tensor rows, weights, is_outside;
};

// A place on an edge or beyond it has no gradient.
Tensor brought_inside(Tensor place, int64_t size, const GridOptions& options) {
  if (options.outside == Outside::zeros) return place;
  const double edge = options.align_corners ? 0 : 0.5,
               span = static_cast<double>(size - 1) + 2 * edge;
  if (options.outside == Outside::reflection && span > 0)
    place = span - abs((std::move(place) + edge) % (2 * span) - span) - edge;
  return where((place > 0) & (place < size - 1), place, clamp(place.detach(), 0, size - 1));
}

Taps taps_along(const Tensor& unit, int64_t size, const GridOptions& options) {
  const auto last = static_cast<double>(size - 1);
  Tensor place = unit * ((options.align_corners ? last : last + 1) / 2) + last / 2;
  const bool is_cubic = options.mode == Interpolation::cubic;
  if (!is_cubic) place = brought_inside(std::move(place), size, options);
  const auto taps_at = [&](Tensor whole, const Tensor& weights) -> Taps {
    if (is_cubic) whole = brought_inside(std::move(whole), size, options);
    const Tensor inside = clamp(whole, 0, last);
    return {inside.to(DType::int64), weights, abs(inside - whole) > 0};
  };
  place = place.unsqueeze(0);
  if (options.mode == Interpolation::nearest)
    return taps_at(round(place.detach()), 1 + 0 * place);  // which keeps a NaN
  const Tensor steps = (arange(tap_count(options), unit.device()) - (is_cubic ? 1 : 0))
                           .to(unit.dtype())
                           .unsqueeze(1);
  const Tensor below = floor(place.detach());
  const Tensor distances = (place - below - steps) * where(steps > 0, -1, 1);
  return taps_at(below + steps, is_cubic ? detail::cubic_weights(distances, -0.75) : 1 - distances);
}

// In these two, the grid is [batch, points, axes].

Tensor composed(const Tensor& x, const Tensor& grid, const GridOptions& options) {
  const int axes = x.rank() - 2;
  const std::vector<Tensor> units = unbind(grid.flatten(0, 1), 1);
  Taps all{
      Tensor(coordinates(grid.shape().part(0, 2), 0, x.device())).flatten().unsqueeze(0), {}, {}};
  for (int i = 0; i < axes; ++i) {
    const Taps own = taps_along(units[axes - 1 - i], x.size(i + 1), options);
    all.rows = (all.rows.unsqueeze(1) * x.size(i + 1) + own.rows).flatten(0, 1);
    all.weights = i == 0 ? own.weights : (all.weights.unsqueeze(1) * own.weights).flatten(0, 1);
    all.is_outside =
        i == 0 ? own.is_outside : (all.is_outside.unsqueeze(1) | own.is_outside).flatten(0, 1);
  }
  const Tensor weights = where(all.is_outside, 0, all.weights).unsqueeze(-1);
  return sum(formula::mul_or_zero(weights, index_select(x.flatten(0, axes), 0, all.rows)), 0);
}

// Not defined if the device has no kernel for it.
Tensor fused(const Tensor& x, const Tensor& grid, const GridOptions& options) {
  using Call = call::GridSample;
  if (x.rank() == 3) return fused(x.unsqueeze(1), cat({grid, zeros_like(grid)}, -1), options);
  // A few points are not worth a contiguous copy of x.
  if (!x.array().is_contiguous() && 64 * grid.size(1) < x.shape().part(1, x.rank() - 1).product())
    return {};
  Call forward{Call::Pass::forward, tap_count(options), static_cast<Call::Outside>(options.outside),
               options.align_corners};
  const Call settings = forward;
  forward.x = x.array();
  forward.grid = grid.array();
  if (x.numel() == 0 || grid.numel() == 0 || needs_second_derivative() ||
      !accepts(x.device(), forward))
    return {};
  const Tensor input = x.contiguous(), places = grid.contiguous();
  forward.x = input.array();
  forward.grid = places.array();
  forward.y = Array::empty(grid.shape().with(-1, x.size(-1)), x.dtype(), x.device());
  dispatch(x.device(), forward);
  const auto backward = [settings, places](Backward& b) {
    Call call = settings;
    call.grid = places.array();
    call.y = b.upstream().array().contiguous();
    for (const int i : {1, 0}) {
      if (!b.wants(i)) continue;
      const Array gradient = Array::empty(b.shape(i), call.y.dtype(), call.y.device());
      call.pass = i == 0 ? Call::Pass::input : Call::Pass::grid;
      call.x = i == 0 ? gradient : b.input(0).array();
      call.d_grid = i == 0 ? Array() : gradient;
      dispatch(gradient.device(), Call(call));
      b.give(i, Tensor(gradient));
    }
  };
  return record("grid_sample", forward.y, {input, places}, backward, Save::others);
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
  check_same_device(who, x.array(), grid.array());
  const DType type = lane_of(promote(x.dtype(), grid.dtype()));
  const Tensor wide = x.to(type);
  const Tensor points = grid.to(type).flatten(1, axes);
  Tensor y = fused(wide, points, options);
  if (!y.defined()) y = composed(wide, points, options);
  return y.reshape(grid.shape().with(-1, x.size(-1))).to(x.dtype());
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
