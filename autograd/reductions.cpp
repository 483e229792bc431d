#include <reel/autograd/creation.hpp>
#include <reel/autograd/elementwise.hpp>
#include <reel/autograd/record.hpp>
#include <reel/autograd/reductions.hpp>
#include <reel/core/map.hpp>
#include <reel/core/reduce.hpp>

namespace reel {
namespace {

Array drop_axes(Array x, const Dims& axes, bool keepdim) {
  for (int i = axes.size() - 1; i >= 0 && !keepdim; --i) x = x.select(static_cast<int>(axes[i]), 0);
  return x;
}

void check_not_empty(const char* who, const Tensor& x, const Dims& axes) {
  for (const int64_t axis : axes) {
    if (x.size(static_cast<int>(axis)) == 0)
      fail(who, ": axis ", axis, " of ", x.shape(), " is empty");
  }
}

Tensor extreme(const char* name, Scalar op, const Tensor& x, const Axes& wanted, bool keepdim) {
  const Dims axes = wanted.in(name, x.shape());
  check_not_empty(name, x, axes);
  const Array best = reduce(op, x.array(), axes).to(x.dtype());
  return record(
      name, drop_axes(best, axes, keepdim), {x},
      [axes, best](Backward& b) {
        const Tensor chosen = b.input(0) == Tensor(best);
        b.give(0, chosen * (b.upstream().reshape(best.shape()) / sum(chosen, axes, true)));
      },
      Save::inputs);
}

}  // namespace

Dims Axes::in(const char* who, const Shape& shape) const {
  unsigned chosen = axes_ ? 0 : ~0U;
  for (const int64_t axis : axes_.value_or(Dims())) {
    const unsigned bit = 1U << check_axis(who, shape, axis);
    if ((chosen & bit) != 0) fail(who, ": axis ", axis, " is named twice");
    chosen |= bit;
  }
  Dims result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((chosen >> axis & 1) != 0) result.push_back(axis);
  }
  return result;
}

Tensor sum(const Tensor& x, const Axes& axes, bool keepdim) {
  const Dims list = axes.in("sum", x.shape());
  const DType type =
      is_floating(x.dtype()) || x.dtype() == DType::uint64 ? x.dtype() : DType::int64;
  const Array total = reduce(Scalar::add, x.array().to(type), list).to(type);
  return record("sum", drop_axes(total, list, keepdim), {x}, [kept = total.shape()](Backward& b) {
    b.give(0, b.upstream().reshape(kept).expand(b.shape(0)));
  });
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdim) {
  int64_t count = 1;
  for (const int64_t axis : axes.in("mean", x.shape())) count *= x.size(static_cast<int>(axis));
  if (!is_floating(x.dtype())) return sum(x, axes, keepdim) / count;
  // The sum of float16 may overflow where the mean does not.
  return (sum(x.to(lane_of(x.dtype())), axes, keepdim) / count).to(x.dtype());
}

Tensor amax(const Tensor& x, const Axes& axes, bool keepdim) {
  return extreme("amax", Scalar::maximum, x, axes, keepdim);
}

Tensor amin(const Tensor& x, const Axes& axes, bool keepdim) {
  return extreme("amin", Scalar::minimum, x, axes, keepdim);
}

Tensor argmax(const Tensor& x, int axis, bool keepdim) {
  axis = check_axis("argmax", x.shape(), axis);
  check_not_empty("argmax", x, {axis});
  Shape along = Dims::filled(x.rank(), 1);
  along[axis] = x.size(axis);
  Map map("argmax");
  const Expr value = map.read(x.array());
  const Expr best = map.read(reduce(Scalar::maximum, x.array(), {axis}));
  const Expr position = map.read(arange(x.size(axis), x.device()).array().reshape(along));
  // NOLINTNEXTLINE(misc-redundant-expression): true for NaN
  const Expr found = logical_or(value == best, value != value);
  const Array candidates = map.result(where(found, position, x.size(axis)));
  return Tensor(drop_axes(reduce(Scalar::minimum, candidates, {axis}), {axis}, keepdim));
}

}  // namespace reel
