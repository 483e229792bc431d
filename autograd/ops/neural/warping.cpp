#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/neural/fused_resampling.hpp>

namespace reel {
namespace {

using Outside = GridOptions::Outside;

// One of the inputs that each output reads. `row` counts the input's positions.
struct Tap {
  Tensor row, weight;
};

Tensor brought_inside(Tensor place, int64_t size, const GridOptions& options) {
  if (options.outside == Outside::zeros) return place;
  const double edge = options.align_corners ? 0 : 0.5,
               span = static_cast<double>(size - 1) + 2 * edge;
  if (options.outside == Outside::reflection && span > 0)
    place = span - abs((std::move(place) + edge) % (2 * span) - span) - edge;
  return clamp(std::move(place), 0, size - 1);
}

std::vector<Tap> taps_along(const Tensor& unit, int64_t size, const GridOptions& options) {
  const auto last = static_cast<double>(size - 1);
  Tensor place = unit * ((options.align_corners ? last : last + 1) / 2) + last / 2;
  const bool is_cubic = options.mode == Interpolation::cubic;
  if (!is_cubic) place = brought_inside(std::move(place), size, options);
  std::vector<Tap> taps;
  const auto add = [&](Tensor whole, const Tensor& weight) {
    if (is_cubic) whole = brought_inside(std::move(whole), size, options);
    const Tensor inside = clamp(whole, 0, last);
    taps.push_back({inside.to(DType::int64), where(abs(inside - whole) > 0, 0, weight)});
  };
  if (options.mode == Interpolation::nearest) {
    add(round(place.detach()), 1 + 0 * place);  // which keeps a NaN
    return taps;
  }
  const Tensor below = floor(place.detach()), part = place - below;
  for (int k = is_cubic ? -1 : 0; k <= (is_cubic ? 2 : 1); ++k) {
    const Tensor distance = k > 0 ? k - part : part - k;
    add(below + k, is_cubic ? detail::cubic_weights(distance, -0.75) : 1 - distance);
  }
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
  const std::vector<Tensor> units = unbind(grid.to(type), -1);
  const Shape each = Dims::filled(axes + 1, 1).with(0, x.size(0));
  std::vector<Tap> corners{{arange(x.size(0), x.device()).reshape(each), {}}};
  for (int i = 0; i < axes; ++i) {
    const std::vector<Tap> taps = taps_along(units[axes - 1 - i], x.size(i + 1), options);
    for (const Tap& before : std::exchange(corners, {})) {
      const Tensor first = before.row * x.size(i + 1);
      for (const Tap& tap : taps)
        corners.push_back({first + tap.row, i == 0 ? tap.weight : before.weight * tap.weight});
    }
  }
  const Tensor rows = x.flatten(0, axes).to(type);
  Tensor y;
  for (const auto& [row, weight] : corners) {
    Tensor term = index_select(rows, 0, row) * weight.unsqueeze(-1);
    y = y.defined() ? std::move(y) + std::move(term) : std::move(term);
  }
  return y.to(x.dtype());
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
