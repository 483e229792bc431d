#include <limits>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/elementwise/formula.hpp>
#include <reel/core/algorithms/reduce.hpp>
#include <reel/core/dispatch/exporter.hpp>

namespace reel {
namespace {

// A GPU must compile a program over rows first, which small work alone does not repay.
bool is_row(const Tensor& x, int axis) {
  return axis == x.rank() - 1 && lane_of(x.dtype()) == DType::float32 && x.numel() >= 1 << 16 &&
         Map::can_sum_rows(x.array());
}

// With s = x - max(x): the softmax is exp(s) / total, and its logarithm is s - log(total).
Array normalise_exponentials(const char* who, const Tensor& x, int axis, bool logarithm) {
  if (!is_floating(x.dtype())) fail(who, ": the type must be floating, not ", x.dtype());
  if (x.numel() == 0) return x.array();
  if (exporter() != nullptr) {
    Array out = Array::empty(x.shape(), x.dtype(), x.device());
    exporter()->softmax(x.array(), axis, logarithm, out);
    return out;
  }
  const auto finite = [](const Expr& peak) {
    return where(peak == -std::numeric_limits<double>::infinity(), 0, peak);
  };
  if (is_row(x, axis)) {
    Map map(who);
    const Expr value = map.read(x.array());
    const Expr gap = value - finite(map.row_total(Scalar::maximum, value));
    const Expr power = exp(gap);
    const Expr sum = map.row_sum(power);
    const Expr total = where(sum == 0, 1, sum);
    return map.result((logarithm ? gap - log(total) : power / total).to(x.dtype()));
  }
  const Array peak = reduce(Scalar::maximum, x.array(), {axis});
  const auto shifted = [&](Map& map) { return map.read(x.array()) - finite(map.read(peak)); };
  Map powers(who);
  Array exponentials = powers.result(exp(shifted(powers)));
  Map map(who);
  const Expr sum = map.read(reduce(Scalar::add, exponentials, {axis}));
  const Expr total = where(sum == 0, 1, sum);
  const Expr y = logarithm ? shifted(map) - log(total) : map.read(std::move(exponentials)) / total;
  return map.result(y.to(x.dtype()));
}

}  // namespace

Tensor softmax(const Tensor& input, int axis) {
  const Tensor x = Autocast::raised(input);
  axis = check_axis("softmax", x.shape(), axis);
  return record(
      "softmax", normalise_exponentials("softmax", x, axis, false), {x},
      [axis](Backward& b) {
        const Tensor g = b.upstream().to(lane_of(b.output().dtype()));
        const Tensor expected = sum(formula::mul_or_zero(g, b.output()), axis, true);
        b.give(0, formula::mul_or_zero(g - expected, b.output()));
      },
      Save::output);
}

Tensor log_softmax(const Tensor& input, int axis) {
  const Tensor x = Autocast::raised(input);
  axis = check_axis("log_softmax", x.shape(), axis);
  return record(
      "log_softmax", normalise_exponentials("log_softmax", x, axis, true), {x},
      [axis](Backward& b) {
        const Tensor g = b.upstream().to(lane_of(b.output().dtype()));
        b.give(0, g - formula::mul_or_zero(sum(g, axis, true), exp(b.output().to(g.dtype()))));
      },
      Save::output);
}

}  // namespace reel
