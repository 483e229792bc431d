// A long axis is cut into chunks, whose totals are combined in further passes. That spreads it over
// threads, and bounds the rounding error.
#include <algorithm>
#include <reel/core/algorithms/reduce.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/exporter.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

constexpr int64_t few = 8;
// In a compiled step, a longer row is summed as so many columns first.
constexpr int64_t longest_row = 8192, lanes = 256;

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

DType total_type(Scalar op, DType type) {
  const bool grows = op == Scalar::add || op == Scalar::mul || op == Scalar::position;
  return grows && !is_floating(type) && type != DType::uint64 ? DType::int64 : lane_of(type);
}

// A bias's gradient is one. A program does that in one pass, and can be fused with others; but a
// GPU must compile it first, which small work alone does not repay.
bool is_column_sum(const Array& x) {
  return x.size(0) <= 65535 && x.size(1) >= 2 && x.size(2) >= 8 && x.stride(2) == 1 &&
         lane_of(x.dtype()) == DType::float32 &&
         (watchers.tracer != nullptr || (x.device().is_cuda() && x.numel() >= 1 << 18));
}

Array sum_columns(const Array& x) {
  const Array sums = Array::empty({x.size(0), x.size(2)}, DType::float32, x.device());
  Map map("sum");
  map.add_up(sums, map.read(x));
  map.run();
  return sums.unsqueeze(1);
}

// A few terms for each result are a program too, which reads each from its own view.
Array combine_few(Scalar op, const Array& x, const Dims& axes) {
  std::vector<Array> terms{x};
  for (const int64_t entry : axes) {
    const auto axis = static_cast<int>(entry);
    for (const Array& whole : std::exchange(terms, {})) {
      for (int64_t i = 0; i < x.size(axis); ++i) terms.push_back(whole.slice(axis, i, i + 1));
    }
  }
  Map map("reduce");
  Expr total = map.read(terms[0]).to(lane_of(x.dtype()));
  for (size_t i = 1; i < terms.size(); ++i) total = Expr::apply(op, total, map.read(terms[i]));
  return map.result(total);
}

// The largest run of neighbours among the axes. Axes of size 1 do not part a run.
Dims largest_run(const Shape& shape, const Dims& axes) {
  Dims best;
  Dims run;
  int64_t most = 0;
  for (const int64_t entry : axes) {
    const auto axis = static_cast<int>(entry);
    if (!run.empty() && shape.part(static_cast<int>(run.back()) + 1, axis).product() > 1) run = {};
    run.push_back(axis);
    const int64_t count = shape.part(static_cast<int>(run[0]), axis + 1).product();
    if (count >= most) best = run;
    most = std::max(most, count);
  }
  return best;
}

Array reduce_chunks(Scalar op, const Array& x, int64_t chunk) {
  Array out = Array::empty(x.shape().with(1, ceil_div(x.size(1), chunk)), total_type(op, x.dtype()),
                           x.device());
  dispatch(x.device(), call::Reduce{op, x, out, chunk});
  return out;
}

}  // namespace

Array reduce(Scalar op, const Array& x, const Dims& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape[static_cast<int>(axis)] = 1;
  if (x.numel() == 0) {
    const bool one = op == Scalar::mul || op == Scalar::minimum;
    return filled(shape, op == Scalar::position ? INT64_MAX : int64_t{one},
                  total_type(op, x.dtype()), x.device());
  }
  if (exporter() != nullptr) {
    Array out = Array::empty(shape, total_type(op, x.dtype()), x.device());
    exporter()->reduce(op, x, axes, out);
    return out;
  }
  if (is_floating(x.dtype()) && x.numel() <= few * shape.product() && x.numel() > few)
    return combine_few(op, x, axes);
  if (const Dims run = largest_run(x.shape(), axes); run.size() < axes.size()) {
    Dims others;
    for (const int64_t axis : axes) {
      if (axis < run[0] || axis > run.back()) others.push_back(axis);
    }
    return reduce(op, reduce(op, x, run), others);  // which spares a copy
  }
  Array rest = as_three_axes(x, axes);
  if (op == Scalar::add && is_column_sum(rest)) return sum_columns(rest).reshape(shape);
  if (op == Scalar::add && watchers.tracer != nullptr && rest.size(2) == 1 &&
      rest.size(1) > longest_row && rest.size(1) % lanes == 0) {
    const Array folded = rest.reshape({rest.size(0), -1, lanes});
    if (is_column_sum(folded)) rest = sum_columns(folded).transpose(1, 2);
  }
  do {
    rest = reduce_chunks(op, rest, rest.size(2) == 1 ? 16384 : 1024);
    if (op == Scalar::position) op = Scalar::minimum;
  } while (rest.size(1) > 1);
  return rest.reshape(shape);
}

Array first_true(const Array& mask, int axis) { return reduce(Scalar::position, mask, {axis}); }

Array scan(Scalar op, const Array& x, int axis) {
  const DType type = total_type(op, x.dtype());
  const bool direct = x.dtype() == type && x.is_contiguous();
  Array out = direct ? Array::empty(x.shape(), type, x.device()) : writable(x, type);
  if (out.numel() == 0) return out;
  if (exporter() != nullptr) {
    exporter()->scan(op, direct ? x : out, axis, out);
    return out;
  }
  call::Scan call{op, as_three_axes(direct ? x : out, {axis}), as_three_axes(out, {axis})};
  call.chunk = call.x.size(2) == 1 ? 2048 : 128;
  if (call.x.size(1) > call.chunk) call.totals = scan(op, reduce_chunks(op, call.x, call.chunk), 1);
  dispatch(x.device(), call);
  return out;
}

Array true_positions(const Array& mask) {
  if (mask.numel() == 0) return positions(0, mask.device());
  call::Compact call{.mask = mask.contiguous().reshape({-1}), .chunk = 4096};
  const Array counts = reduce_chunks(Scalar::add, call.mask.reshape({1, -1, 1}), call.chunk);
  call.ends = scan(Scalar::add, counts.reshape({-1}), 0);
  int64_t count = 0;
  call.ends.select(0, -1).to_host(&count);
  call.out = Array::empty({count}, DType::int64, mask.device());
  if (count > 0) dispatch(mask.device(), call);
  return call.out;
}

}  // namespace reel
