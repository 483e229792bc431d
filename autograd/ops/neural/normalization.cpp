#include <cmath>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/elementwise/formula.hpp>
#include <reel/autograd/ops/neural/fused_norms.hpp>
#include <reel/autograd/ops/reductions/population.hpp>

namespace reel {
namespace {

void check_inputs(const char* who, const Tensor& x, int least_rank, const Tensor& weight,
                  const Tensor& bias, double eps) {
  if (x.rank() < least_rank || !is_floating(x.array().dtype())) {
    fail(who, ": the input must be floating and have ", least_rank, " or more axes, not ",
         x.dtype(), " ", x.shape());
  }
  if (!(eps >= 0)) fail(who, ": eps is ", eps);
  for (const Tensor* factor : {&weight, &bias}) {
    if (!factor->defined()) continue;
    if (factor->shape() != Shape{x.size(-1)}) {
      fail(who, ": the weight and bias must be [", x.size(-1), "] for an input of ", x.shape(),
           ", not ", factor->shape());
    }
    check_same_device(who, x.array(), factor->array());
  }
}

struct Standardized {
  Tensor unit, mean, variance;
};

// unit = (x - mean) / sqrt(variance + eps), in x's lane type. With scale = 1 / sqrt(variance + eps)
// as a second output, the backward needs only the outputs, and can itself be differentiated.
Standardized standardize(const char* who, const Tensor& x, const Population& over, double eps,
                         bool centre = true) {
  const Composite composite(who);
  Operation operation(who, {x}, Save::output);
  Tensor wide = over.only_live(x.detach().to(lane_of(x.dtype())));
  auto [deviation, mean] =
      centre ? over.centred(std::move(wide)) : Population::Centred{std::move(wide)};
  const Tensor variance = over.mean(square(deviation));
  const Tensor scale = rsqrt(variance + eps);
  const auto backward = [over, centre](Backward& b) {
    const Tensor& unit = b.output(0);
    Tensor g =
        b.upstream(0).defined() ? over.only_live(std::move(b.upstream(0))) : zeros_like(unit);
    Tensor slope = over.mean(g * unit);
    if (b.upstream(1).defined()) slope += b.upstream(1) * b.output(1) / over.count;
    const Tensor shift = centre ? over.mean(g) : zeros({}, options_of(g));
    const auto gradient = [](const auto& g, const auto& unit, const auto& slope, const auto& shift,
                             const auto& scale) { return (g - shift - unit * slope) * scale; };
    b.give(0, over.only_live(
                  formula::evaluate(gradient, std::move(g), unit, slope, shift, b.output(1))));
  };
  return {operation.finish({(std::move(deviation) * scale).release(), scale.array()}, backward)[0],
          mean, variance};
}

}  // namespace

Tensor scale_and_shift(Tensor x, const Tensor& scale, const Tensor& shift) {
  if (!scale.defined() && !shift.defined()) return x;
  return detail::scale_about(std::move(x), {}, scale, shift);
}

Tensor detail::scale_about(Tensor x, const Tensor& centre, const Tensor& scale,
                           const Tensor& shift) {
  Operation operation("scale_and_shift", {x, scale, shift}, Save::others);
  const DType type = x.dtype();
  Map map("scale_and_shift");
  Expr y = map.read(std::move(x).release());
  if (centre.defined()) y = y - map.read(centre.array());
  if (scale.defined()) y = y * map.read(scale.array());
  if (shift.defined()) y = y + map.read(shift.array());
  return operation.finish(map.result(y.to(type)), [centre, scaled = scale.defined()](Backward& b) {
    const Tensor g = b.upstream().to(lane_of(b.upstream().dtype()));
    if (b.wants(1))
      b.give(1, formula::mul_or_zero(g, centre.defined() ? b.input(0) - centre : b.input(0)));
    b.give(2, g);
    if (b.wants(0)) b.give(0, scaled ? formula::mul_or_zero(g, b.input(1)) : g);
  });
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  constexpr const char* who = "layer_norm";
  check_inputs(who, x, 1, weight, bias, eps);
  const DType type = Autocast::type() != DType::float32 ? lane_of(x.dtype()) : x.dtype();
  if (exporter() != nullptr) {
    const auto array = [](const Tensor& t) { return t.defined() ? t.array() : Array(); };
    const Array out = Array::empty(x.shape(), type, x.device());
    exporter()->layer_norm(x.array(), array(weight), array(bias), eps, out);
    return Tensor(out);
  }
  if (Tensor y = detail::fused_row_norm(x, weight, bias, eps, true, type); y.defined()) return y;
  return scale_and_shift(standardize(who, x, {who, x, {x.rank() - 1}}, eps).unit, weight, bias)
      .to(type);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  constexpr const char* who = "rms_norm";
  check_inputs(who, x, 1, weight, {}, eps);
  if (Tensor y = detail::fused_row_norm(x, weight, {}, eps, false, x.dtype()); y.defined())
    return y;
  return scale_and_shift(standardize(who, x, {who, x, {x.rank() - 1}}, eps, false).unit, weight, {})
      .to(x.dtype());
}

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  const NormalizationOptions& options) {
  constexpr const char* who = "group_norm";
  check_inputs(who, x, options.lengths.defined() ? 3 : 2, weight, bias, options.eps);
  if (groups < 1 || x.size(-1) % groups != 0)
    fail(who, ": the channels of ", x.shape(), " do not split into ", groups, " groups");
  if (Tensor y = detail::fused_group_norm(x, groups, weight, bias, options); y.defined()) return y;
  const Tensor grouped = x.unflatten(-1, {groups, x.size(-1) / groups});
  Dims axes;
  for (int axis = 1; axis < grouped.rank(); ++axis) {
    if (axis != x.rank() - 1) axes.push_back(axis);
  }
  const Tensor unit =
      standardize(who, grouped, {who, grouped, axes, options.lengths}, options.eps).unit;
  return scale_and_shift(unit.reshape(x.shape()), weight, bias).to(x.dtype());
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const NormalizationOptions& options) {
  check_inputs("instance_norm", x, 3, weight, bias, options.eps);
  return group_norm(x, x.size(-1), weight, bias, options);
}

BatchNormResult batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const NormalizationOptions& options) {
  constexpr const char* who = "batch_norm";
  check_inputs(who, x, options.lengths.defined() ? 3 : 2, weight, bias, options.eps);
  if (x.shape().part(0, x.rank() - 1).product() < 2) {
    fail(who, ": the input is ", x.shape(),
         ", but each channel needs more than one value in training");
  }
  if (BatchNormResult fused = detail::fused_batch_norm(x, weight, bias, options);
      fused.output.defined())
    return fused;
  Dims axes;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) axes.push_back(axis);
  const Population over(who, x, axes, options.lengths);
  const auto [unit, mean, variance] = standardize(who, x, over, options.eps);
  const Tensor count = over.count.like(variance);
  return {scale_and_shift(unit, weight, bias).to(x.dtype()), mean.flatten(),
          where(count > 1, variance * count / maximum(count - 1, 1), INFINITY).flatten()};
}

Tensor normalize(const Tensor& x, const NormalizeOptions& options) {
  const Composite composite("normalize");
  const int axis = check_axis("normalize", x.shape(), options.axis);
  const DType type = is_floating(x.dtype()) ? x.dtype() : DType::float32;
  const Tensor wide = x.to(lane_of(type));
  return (wide / clamp_min(norm(wide, {.axes = axis, .keepdim = true}), options.eps)).to(type);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int axis, double eps) {
  const Composite composite("cosine_similarity");
  const Shape shape = broadcast("cosine_similarity", a.shape(), b.shape());
  axis = check_axis("cosine_similarity", shape, axis);
  return sum(normalize(a.expand(shape), {axis, eps}) * normalize(b.expand(shape), {axis, eps}),
             axis);
}

}  // namespace reel
