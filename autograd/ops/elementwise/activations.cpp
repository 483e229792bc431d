#include <numbers>
#include <reel/autograd/arrangement.hpp>
#include <reel/autograd/ops/elementwise/formula.hpp>
#include <reel/core/random.hpp>

namespace reel {

using namespace formula;
using std::numbers::inv_sqrtpi, std::numbers::sqrt2;

namespace {

Tensor scaled_elu(const char* name, Tensor&& x, double alpha, double scale) {
  return unary(
      name, std::move(x), [=](const Expr& x) { return scale * where(x > 0, x, alpha * expm1(x)); },
      [=](const auto& g, const auto& x) {
        return g * scale * where(x > 0, 1, alpha * exp(where(x > 0, 0, x)));
      });
}

// For GELU's second derivative. An `Expr` has these as single steps.
Tensor normal_cdf(const Tensor& x) { return 0.5 + 0.5 * erf(x * (1 / sqrt2)); }
Tensor normal_pdf(const Tensor& x) { return exp(-0.5 * x * x) * (inv_sqrtpi / sqrt2); }

// (1 + tanh(u)) / 2 is sigmoid(2 u), and here 2 u = (a + b x^2) x.
constexpr double gelu_a = 2 * sqrt2 * inv_sqrtpi;
constexpr double gelu_b = gelu_a * 0.044715;

Expr ramp(const Expr& x) { return minimum(relu(x.real() + 3), 6) / 6; }

Tensor scale_kept(Tensor x, const Array& kept, double scale) {
  Operation operation("dropout", {x});
  Map map("dropout");
  const Expr scaled = map.read(std::move(x).release()) * scale;
  return operation.finish(map.result(where(map.read(kept), scaled, 0)), [=](Backward& b) {
    b.give(0, scale_kept(std::move(b.upstream()), kept, scale));
  });
}

}  // namespace

Tensor relu(Tensor x) {
  return unary(Scalar::relu, std::move(x), Save::output,
               [](const auto& g, const auto& y) { return where(y <= 0, 0, g); });
}

Tensor relu6(Tensor x) { return hardtanh(std::move(x), 0, 6); }

Tensor leaky_relu(Tensor x, double negative_slope) {
  return unary(
      "leaky_relu", std::move(x),
      [=](const Expr& x) { return where(x > 0, x, x * negative_slope); },
      [=](const auto& g, const auto& x) { return where(x > 0, g, g * negative_slope); });
}

Tensor prelu(const Tensor& x, const Tensor& negative_slope) {
  return x * where(x > 0, true, negative_slope);
}

Tensor elu(Tensor x, double alpha) { return scaled_elu("elu", std::move(x), alpha, 1); }

Tensor selu(Tensor x) {
  return scaled_elu("selu", std::move(x), 1.6732632423543772, 1.0507009873554805);
}

Tensor gelu(Tensor x) {
  return unary(
      "gelu", std::move(x), [](const Expr& x) { return x * normal_cdf(x); },
      [](const auto& g, const auto& x) { return g * (normal_cdf(x) + x * normal_pdf(x)); });
}

Tensor gelu_tanh(Tensor x) {
  static constexpr auto gate = [](const auto& x) { return sigmoid((gelu_a + gelu_b * x * x) * x); };
  return unary(
      "gelu_tanh", std::move(x), [](const Expr& x) { return x * gate(x); },
      [](const auto& g, const auto& x) {
        const auto s = gate(x);
        return g * (s + s * (1 - s) * x * (gelu_a + 3 * gelu_b * x * x));
      });
}

Tensor sigmoid(Tensor x) {
  return unary(Scalar::sigmoid, std::move(x), Save::output,
               [](const auto& g, const auto& y) { return g * y * (1 - y); });
}

Tensor logsigmoid(Tensor x) {
  return unary(
      "logsigmoid", std::move(x), [](const Expr& x) { return -logaddexp(-x.real(), 0); },
      [](const auto& g, const auto& x) { return g * sigmoid(-x); });
}

Tensor silu(Tensor x) {
  return unary(Scalar::silu, std::move(x), Save::inputs, [](const auto& g, const auto& x) {
    const auto s = sigmoid(x);
    return g * s * (1 + x * (1 - s));
  });
}

Tensor softplus(Tensor x, double beta) {
  if (!(beta > 0)) fail("softplus: beta is ", beta, ", but must be above 0");
  return unary(
      "softplus", std::move(x), [=](const Expr& x) { return logaddexp(x * beta, 0) / beta; },
      [=](const auto& g, const auto& x) { return g * sigmoid(x * beta); });
}

Tensor mish(Tensor x) {
  return unary(
      "mish", std::move(x), [](const Expr& x) { return x * tanh(logaddexp(x, 0)); },
      [](const auto& g, const auto& x) {
        const auto t = tanh(logaddexp(x, 0));
        return g * (t + x * (1 - t * t) * sigmoid(x));
      });
}

Tensor softsign(Tensor x) {
  return unary(
      "softsign", std::move(x), [](const Expr& x) { return x / (1 + abs(x.real())); },
      [](const auto& g, const auto& x) {
        const auto size = 1 + abs(x);
        return g / size / size;
      });
}

Tensor hardtanh(Tensor x, double low, double high) {
  if (!(low <= high)) fail("hardtanh: the range ", low, " to ", high, " is empty");
  return unary(
      "hardtanh", std::move(x), [=](const Expr& x) { return minimum(maximum(x, low), high); },
      [=](const auto& g, const auto& x) { return where((x > low) & (x < high), g, 0); });
}

Tensor hardsigmoid(Tensor x) {
  return unary("hardsigmoid", std::move(x), ramp,
               [](const auto& g, const auto& x) { return where(abs(x) < 3, g / 6, 0); });
}

Tensor hardswish(Tensor x) {
  return unary(
      "hardswish", std::move(x), [](const Expr& x) { return x * ramp(x); },
      [](const auto& g, const auto& x) {
        return where(x <= -3, 0, where(x < 3, g * (x / 3 + 0.5), g));
      });
}

Tensor glu(const Tensor& x, int axis) {
  axis = check_axis("glu", x.shape(), axis);
  const int64_t half = x.size(axis) / 2;
  if (x.size(axis) % 2 != 0) fail("glu: axis ", axis, " of ", x.shape(), " does not halve");
  if (needs_second_derivative()) {
    const std::vector<Tensor> halves = split(x, {half, half}, axis);
    return halves[0] * sigmoid(halves[1]);
  }
  const auto part = [=](const Array& whole, int which) {
    return whole.slice(axis, which * half, (which + 1) * half);
  };
  Map map("glu");
  const Array y = map.result(map.read(part(x.array(), 0)) * sigmoid(map.read(part(x.array(), 1))));
  const auto backward = [part](Backward& b) {
    const Array& input = b.input(0).array();
    const Array dx = Array::empty(input.shape(), input.dtype(), input.device());
    Map back("glu");
    const Expr gate = sigmoid(back.read(part(input, 1)));
    const Upstream<Expr> passed = Upstream<Expr>(back.read(b.upstream().array())) * gate;
    back.write(part(dx, 0), passed);
    back.write(part(dx, 1), passed * back.read(part(input, 0)) * (1 - gate));
    back.run();
    b.give(0, Tensor(dx));
  };
  return record("glu", y, {x}, backward, Save::inputs);
}

Tensor dropout(Tensor x, double probability) {
  if (!(probability >= 0 && probability <= 1)) {
    fail("dropout: the probability is ", probability, ", not in [0, 1]");
  }
  if (probability == 0) return x;
  const Array kept = random_mask(x.shape(), 1 - probability, x.device());
  return scale_kept(std::move(x), kept, probability < 1 ? 1 / (1 - probability) : 0);
}

Tensor dropout2d(const Tensor& x, double probability) {
  if (x.rank() < 3)
    fail("dropout2d: the input is ", x.shape(), ", not [batch, sizes..., channels]");
  const Shape each = Dims::filled(x.rank(), 1).with(0, x.size(0)).with(-1, x.size(-1));
  return x * dropout(Tensor(filled(each, 1, x.dtype(), x.device())), probability);
}

}  // namespace reel
