#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/elementwise/formula.hpp>
#include <reel/core/algorithms/indexed.hpp>
#include <reel/core/algorithms/reduce.hpp>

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

// A sum or a product, with the reduced axes kept.
Array total_of(Scalar op, const Tensor& x, const Dims& axes) {
  const Array total = reduce(op, x.array(), axes);
  return is_floating(x.dtype()) && Autocast::type() == DType::float32 ? total.to(x.dtype()) : total;
}

// For each element, the product of the others with which it is reduced.
Tensor product_of_others(const Tensor& x, const Dims& axes) {
  Tensor others = ones({}, options_of(x)).expand(x.shape());
  Tensor rest = x;
  for (const int64_t entry : axes) {
    const auto axis = static_cast<int>(entry);
    const auto before = [axis](const Tensor& y) {
      return cumprod(pad(y, axis, 1, 0, 1).slice(axis, 0, -1), axis);
    };
    others = std::move(others) * before(rest) * before(rest.flip(axis)).flip(axis);
    rest = prod(rest, axis, true);
  }
  return others;
}

Tensor logical(const char* name, Scalar op, const Tensor& x, const Axes& wanted, bool keepdim) {
  const Dims axes = wanted.in(name, x.shape());
  return Tensor(drop_axes(reduce(op, x.array().to(DType::boolean), axes), axes, keepdim));
}

Tensor extreme(const char* name, Scalar op, const Tensor& x, const Axes& wanted, bool keepdim) {
  const Dims axes = wanted.in(name, x.shape());
  check_not_empty(name, x, axes);
  const Array best = reduce(op, x.array(), axes).to(x.dtype());
  return record(
      name, drop_axes(best, axes, keepdim), {x},
      [axes, best](Backward& b) {
        const Tensor chosen = b.input(0) == Tensor(best);
        const Tensor upstream = b.upstream().reshape(best.shape()).to(lane_of(best.dtype()));
        b.give(0, chosen *
                      formula::div_or_zero(upstream, sum(chosen.to(upstream.dtype()), axes, true)));
      },
      Save::inputs);
}

Tensor position_of(const char* name, Scalar op, const Tensor& x, int axis, bool keepdim) {
  axis = check_axis(name, x.shape(), axis);
  check_not_empty(name, x, {axis});
  if (const Array found = arg_extreme(name, x.array(), axis, op == Scalar::maximum);
      found.defined())
    return Tensor(drop_axes(found, {axis}, keepdim));
  Map map(name);
  const Expr value = map.read(x.array());
  const Expr best = map.read(reduce(op, x.array(), {axis}));
  const Array found = map.result((value == best) | isnan(value));
  return Tensor(drop_axes(first_true(found, axis), {axis}, keepdim));
}

ValuesAndIndices element_of(const char* name, Scalar op, const Tensor& x, int axis, bool keepdim) {
  const Tensor indices = position_of(name, op, x, axis, true);
  const Tensor values = gather(x, axis, indices);
  if (keepdim) return {values, indices};
  return {values.squeeze(axis), indices.squeeze(axis)};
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
  const Array total = total_of(Scalar::add, x, list);
  return record("sum", drop_axes(total, list, keepdim), {x}, [kept = total.shape()](Backward& b) {
    b.give(0, b.upstream().reshape(kept).expand(b.shape(0)));
  });
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdim) {
  const Dims list = axes.in("prod", x.shape());
  const Array total = total_of(Scalar::mul, x, list);
  return record(
      "prod", drop_axes(total, list, keepdim), {x},
      [list, kept = total.shape()](Backward& b) {
        const Tensor wide = b.input(0).to(lane_of(b.input(0).dtype()));
        b.give(0, formula::mul_or_zero(b.upstream().reshape(kept), product_of_others(wide, list)));
      },
      Save::inputs);
}

Tensor any(const Tensor& x, const Axes& axes, bool keepdim) {
  return logical("any", Scalar::maximum, x, axes, keepdim);
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdim) {
  return logical("all", Scalar::minimum, x, axes, keepdim);
}

Tensor count_nonzero(const Tensor& x, const Axes& axes, bool keepdim) {
  return logical("count_nonzero", Scalar::add, x, axes, keepdim);
}

Tensor amax(const Tensor& x, const Axes& axes, bool keepdim) {
  return extreme("amax", Scalar::maximum, x, axes, keepdim);
}

Tensor amin(const Tensor& x, const Axes& axes, bool keepdim) {
  return extreme("amin", Scalar::minimum, x, axes, keepdim);
}

Tensor argmax(const Tensor& x, int axis, bool keepdim) {
  return position_of("argmax", Scalar::maximum, x, axis, keepdim);
}

Tensor argmin(const Tensor& x, int axis, bool keepdim) {
  return position_of("argmin", Scalar::minimum, x, axis, keepdim);
}

ValuesAndIndices max(const Tensor& x, int axis, bool keepdim) {
  return element_of("max", Scalar::maximum, x, axis, keepdim);
}

ValuesAndIndices min(const Tensor& x, int axis, bool keepdim) {
  return element_of("min", Scalar::minimum, x, axis, keepdim);
}

}  // namespace reel
