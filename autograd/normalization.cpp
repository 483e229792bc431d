#include <limits>
#include <reel/autograd/elementwise.hpp>
#include <reel/autograd/normalization.hpp>
#include <reel/autograd/record.hpp>
#include <reel/autograd/reductions.hpp>
#include <reel/core/map.hpp>
#include <reel/core/reduce.hpp>
#include <reel/core/table.hpp>

namespace reel {
namespace {

Tensor layer_norm_composed(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  const Tensor wide = x.to(lane_of(x.dtype()));
  const Tensor centred = wide - mean(wide, -1, true);
  Tensor y = centred / sqrt(mean(centred * centred, -1, true) + eps);
  DType type = x.dtype();
  if (weight.defined()) {
    y = std::move(y) * weight;
    type = promote(type, weight.dtype());
  }
  if (bias.defined()) {
    y = std::move(y) + bias;
    type = promote(type, bias.dtype());
  }
  return y.to(type);
}

Array as_rows(const Array& x) { return x.contiguous().reshape({-1, x.size(-1)}); }

void give_layer_norm_gradients(Backward& b, const Array& moments) {
  const Array x = as_rows(b.input(0).array());
  call::LayerNormGradient call{.x = x,
                               .weight = b.input(1).array().contiguous(),
                               .moments = moments,
                               .dy = as_rows(b.upstream().array()),
                               .dx = Array::empty(x.shape(), x.dtype(), x.device()),
                               .dparameters = Array::empty({2, x.size(1)}, x.dtype(), x.device())};
  dispatch(x.device(), call);
  b.give(0, Tensor(call.dx.reshape(b.shape(0))));
  b.give(1, Tensor(call.dparameters.select(0, 0)));
  b.give(2, Tensor(call.dparameters.select(0, 1)));
}

// With s = x - max(x): the softmax is exp(s) / total, and its logarithm is s - log(total).
Array normalise_exponentials(const char* who, const Tensor& x, int axis, bool logarithm) {
  if (!is_floating(x.dtype())) fail(who, ": the type must be floating, not ", x.dtype());
  if (x.numel() == 0) return x.array();
  const Array peak = reduce(Scalar::maximum, x.array(), {axis});
  const auto shifted = [&](Map& map) {
    const Expr highest = map.read(peak);
    return map.read(x.array()) -
           where(highest == -std::numeric_limits<double>::infinity(), 0, highest);
  };
  Map powers(who);
  Array exponentials = powers.result(exp(shifted(powers)));
  Map map(who);
  const Expr sum = map.read(reduce(Scalar::add, exponentials, {axis}));
  const Expr total = where(sum == 0, 1, sum);
  const Expr y = logarithm ? shifted(map) - log(total) : map.read(std::move(exponentials)) / total;
  return map.result(y.to(x.dtype()));
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  if (x.rank() == 0 || !is_floating(x.dtype())) {
    fail("layer_norm: the input must be floating and have an axis, not ", x.dtype(), " ",
         x.shape());
  }
  bool plain = x.numel() > 0 && !needs_second_derivative();
  for (const Tensor* factor : {&weight, &bias}) {
    plain = plain && factor->defined() && factor->dtype() == x.dtype();
    if (!factor->defined()) continue;
    if (factor->shape() != Shape{x.size(-1)}) {
      fail("layer_norm: the weight and bias must be [", x.size(-1), "] for an input of ", x.shape(),
           ", not ", factor->shape());
    }
    check_same_device("layer_norm", x.array(), factor->array());
  }
  if (!plain || !accepts(x.device(), call::LayerNorm{.x = x.array()}) ||
      !accepts(x.device(), call::LayerNormGradient{.x = x.array()})) {
    return layer_norm_composed(x, weight, bias, eps);
  }
  const Array rows = as_rows(x.array());
  const Array y = Array::empty(rows.shape(), x.dtype(), x.device());
  const Array moments = Array::empty({rows.size(0), 2}, DType::float32, x.device());
  dispatch(x.device(), call::LayerNorm{rows, weight.array().contiguous(), bias.array().contiguous(),
                                       y, moments, eps});
  return record(
      "layer_norm", y.reshape(x.shape()), {x, weight, bias},
      [moments](Backward& b) { give_layer_norm_gradients(b, moments); }, Save::inputs);
}

Tensor normalize(const Tensor& x, int axis, double eps) {
  axis = check_axis("normalize", x.shape(), axis);
  const DType type = is_floating(x.dtype()) ? x.dtype() : DType::float32;
  const Tensor wide = x.to(lane_of(type));
  return (wide / clamp_min(norm(wide, axis, {.keepdim = true}), eps)).to(type);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int axis, double eps) {
  const Shape shape = broadcast("cosine_similarity", a.shape(), b.shape());
  axis = check_axis("cosine_similarity", shape, axis);
  return sum(normalize(a.expand(shape), axis, eps) * normalize(b.expand(shape), axis, eps), axis);
}

Tensor softmax(const Tensor& x, int axis) {
  axis = check_axis("softmax", x.shape(), axis);
  return record(
      "softmax", normalise_exponentials("softmax", x, axis, false), {x},
      [axis](Backward& b) {
        b.give(0, (b.upstream() - sum(b.upstream() * b.output(), axis, true)) * b.output());
      },
      Save::output);
}

Tensor log_softmax(const Tensor& x, int axis) {
  axis = check_axis("log_softmax", x.shape(), axis);
  return record(
      "log_softmax", normalise_exponentials("log_softmax", x, axis, true), {x},
      [axis](Backward& b) {
        b.give(0, b.upstream() - exp(b.output()) * sum(b.upstream(), axis, true));
      },
      Save::output);
}

}  // namespace reel
