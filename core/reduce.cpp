#include <algorithm>
#include <reel/core/map.hpp>
#include <reel/core/reduce.hpp>
#include <reel/core/table.hpp>

namespace reel {
namespace {

// Views x as [outer, length, inner], with the reduced axes in the middle.
Array as_three_axes(const Array& x, const Dims& axes) {
  const int first = axes.empty() ? x.rank() : static_cast<int>(axes[0]);
  Dims order;
  for (int axis = 0; axis < first; ++axis) order.push_back(axis);
  for (const int64_t axis : axes) order.push_back(axis);
  for (int axis = first; axis < x.rank(); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) order.push_back(axis);
  }
  const Array moved = x.permute(order);
  const Shape& shape = moved.shape();
  const int last = first + axes.size();
  return moved.reshape({shape.part(0, first).product(), shape.part(first, last).product(), -1});
}

}  // namespace

Array reduce(Scalar op, const Array& x, const Dims& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape[static_cast<int>(axis)] = 1;
  const DType lane = lane_of(x.dtype());
  if (x.numel() == 0) return filled(shape, 0, lane, x.device());

  // A long axis takes several passes. That spreads it over threads, and bounds the rounding error.
  Array rest = as_three_axes(x, axes);
  do {
    const int64_t chunk = rest.size(2) == 1 ? 16384 : 1024;
    Array out =
        Array::empty({rest.size(0), ceil_div(rest.size(1), chunk), rest.size(2)}, lane, x.device());
    dispatch(x.device(), call::Reduce{op, rest, out, chunk});
    rest = std::move(out);
  } while (rest.size(1) > 1);
  return rest.reshape(shape);
}

}  // namespace reel
