#include <array>
#include <reel/autograd/creation.hpp>
#include <reel/autograd/elementwise.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/map.hpp>
#include <reel/core/random.hpp>

namespace reel {
namespace {

Expr read(Map& map, Operand&& x) {
  return x.is_number ? Expr(x.number) : map.read(std::move(x.tensor).release());
}

// Evaluates a derivative that is written for both tensors and `Expr`s: in one pass, unless it must
// be recorded for a second derivative.
template <class Formula, class... Rest>
Tensor evaluate(Formula formula, Tensor upstream, const Rest&... rest) {
  if (is_recording()) return formula(upstream, rest...);
  Map map("backward");
  const Expr first = map.read(std::move(upstream).release());
  return Tensor(map.result(formula(first, map.read(rest.array())...)));
}

Array compute(Scalar op, Tensor x) {
  Map map(info_of(op).name);
  return map.result(Expr::apply(op, map.read(std::move(x).release())));
}

Array compute(Scalar op, Operand a, Operand b) {
  Map map(info_of(op).name);
  const Expr first = read(map, std::move(a));
  return map.result(Expr::apply(op, first, read(map, std::move(b))));
}

Tensor unary(Scalar op, Tensor x, Save save, void (*backward)(Backward&)) {
  Operation operation(info_of(op).name, {x}, save);
  return operation.finish(compute(op, std::move(x)), backward);
}

// `Formula` gives the gradient from the upstream gradient and the saved input or output.
template <Save save, class Formula>
Tensor unary(Scalar op, Tensor x, Formula /*formula*/) {
  return unary(op, std::move(x), save, [](Backward& b) {
    const Tensor& saved = save == Save::output ? b.output() : b.input(0);
    b.give(0, evaluate(Formula(), std::move(b.upstream()), saved));
  });
}

// The backward of a binary operation, which also knows the arguments that were plain numbers.
struct BinaryBackward {
  Backward& b;
  const std::array<Number, 2>& numbers;

  Operand operand(int i) const { return b.input(i).defined() ? Operand(b.input(i)) : numbers[i]; }
  Tensor tensor(int i) const {
    return b.input(i).defined() ? b.input(i) : full({}, numbers[i], options_of(b.upstream()));
  }
  // Gives `formula(upstream, own input, other input)` to an input, if it is wanted.
  template <class Formula>
  void give(int i, Formula formula) const {
    if (b.wants(i)) b.give(i, evaluate(formula, b.upstream(), tensor(i), tensor(1 - i)));
  }
};

Tensor binary(Scalar op, Operand x, Operand y, Save save, void (*backward)(BinaryBackward)) {
  Operation operation(info_of(op).name, {x.tensor, y.tensor}, save);
  const std::array numbers{x.number, y.number};
  Array result = compute(op, std::move(x), std::move(y));
  if (!operation.recorded()) return Tensor(std::move(result));
  return operation.finish(std::move(result), [=](Backward& b) { backward({b, numbers}); });
}

// For an operation that treats its two arguments alike.
template <class Formula>
Tensor symmetric(Scalar op, Operand x, Operand y, Formula /*formula*/) {
  return binary(op, std::move(x), std::move(y), Save::inputs, [](BinaryBackward back) {
    back.give(0, Formula());
    back.give(1, Formula());
  });
}

Tensor predicate(Scalar op, Operand a, Operand b) {
  return Tensor(compute(op, std::move(a), std::move(b)));
}

Tensor scale_kept(Tensor x, const Array& kept, double scale) {
  Operation operation("dropout", {x});
  Map map("dropout");
  const Expr scaled = map.read(std::move(x).release()) * scale;
  return operation.finish(map.result(where(map.read(kept), scaled, 0)), [=](Backward& b) {
    b.give(0, scale_kept(std::move(b.upstream()), kept, scale));
  });
}

}  // namespace

Tensor operator-(Tensor x) {
  return unary(Scalar::neg, std::move(x), Save::nothing,
               [](Backward& b) { b.give(0, -std::move(b.upstream())); });
}

Tensor abs(Tensor x) {
  return unary<Save::inputs>(Scalar::abs, std::move(x), [](const auto& g, const auto& x) {
    return where(x > 0, g, where(x < 0, -g, 0));
  });
}

Tensor relu(Tensor x) {
  return unary<Save::output>(Scalar::relu, std::move(x),
                             [](const auto& g, const auto& y) { return where(y > 0, g, 0); });
}

Tensor exp(Tensor x) {
  return unary<Save::output>(Scalar::exp, std::move(x),
                             [](const auto& g, const auto& y) { return g * y; });
}

Tensor log(Tensor x) {
  return unary<Save::inputs>(Scalar::log, std::move(x),
                             [](const auto& g, const auto& x) { return g / x; });
}

Tensor sqrt(Tensor x) {
  return unary<Save::output>(Scalar::sqrt, std::move(x),
                             [](const auto& g, const auto& y) { return g / (2 * y); });
}

Tensor sin(Tensor x) {
  return unary<Save::inputs>(Scalar::sin, std::move(x),
                             [](const auto& g, const auto& x) { return g * cos(x); });
}

Tensor cos(Tensor x) {
  return unary<Save::inputs>(Scalar::cos, std::move(x),
                             [](const auto& g, const auto& x) { return -g * sin(x); });
}

Tensor tanh(Tensor x) {
  return unary<Save::output>(Scalar::tanh, std::move(x),
                             [](const auto& g, const auto& y) { return g * (1 - y * y); });
}

Tensor sigmoid(Tensor x) {
  return unary<Save::output>(Scalar::sigmoid, std::move(x),
                             [](const auto& g, const auto& y) { return g * y * (1 - y); });
}

Tensor silu(Tensor x) {
  return unary<Save::inputs>(Scalar::silu, std::move(x), [](const auto& g, const auto& x) {
    const auto s = sigmoid(x);
    return g * s * (1 + x * (1 - s));
  });
}

Tensor operator+(Operand a, Operand b) {
  return binary(Scalar::add, std::move(a), std::move(b), Save::nothing, [](BinaryBackward back) {
    back.b.give(0, back.b.upstream());
    back.b.give(1, std::move(back.b.upstream()));
  });
}

Tensor operator-(Operand a, Operand b) {
  return binary(Scalar::sub, std::move(a), std::move(b), Save::nothing, [](BinaryBackward back) {
    back.b.give(0, back.b.upstream());
    if (back.b.wants(1)) back.b.give(1, -std::move(back.b.upstream()));
  });
}

Tensor operator*(Operand a, Operand b) {
  return binary(Scalar::mul, std::move(a), std::move(b), Save::others, [](BinaryBackward back) {
    for (const int i : {0, 1}) {
      if (back.b.wants(i)) back.b.give(i, back.b.upstream() * back.operand(1 - i));
    }
  });
}

Tensor operator/(Operand a, Operand b) {
  const Save save = b.is_number ? Save::others : Save::inputs;
  return binary(Scalar::div, std::move(a), std::move(b), save, [](BinaryBackward back) {
    if (back.b.wants(0)) back.b.give(0, back.b.upstream() / back.operand(1));
    back.give(1, [](const auto& g, const auto& y, const auto& x) { return -(g / y) * (x / y); });
  });
}

Tensor pow(Operand base, Operand exponent) {
  return binary(Scalar::pow, std::move(base), std::move(exponent), Save::inputs,
                [](BinaryBackward back) {
                  // x^0 is constant at x = 0 too, and 0^y is constant for y > 0.
                  back.give(0, [](const auto& g, const auto& x, const auto& y) {
                    return g * y * pow(where(y == 0, where(x == 0, 1, x), x), y - 1);
                  });
                  back.give(1, [](const auto& g, const auto& y, const auto& x) {
                    return g * pow(x, y) * log(where(x == 0, 1, x));
                  });
                });
}

Tensor logaddexp(Operand a, Operand b) {
  return symmetric(Scalar::logaddexp, std::move(a), std::move(b),
                   [](const auto& g, const auto& x, const auto& y) {
                     const auto gap = x - y;  // NaN for equal infinities, which are a tie
                     // NOLINTNEXTLINE(misc-redundant-expression)
                     return g * sigmoid(where(logical_or(gap == gap, x != y), gap, 0));
                   });
}

Tensor maximum(Operand a, Operand b) {
  return symmetric(Scalar::maximum, std::move(a), std::move(b),
                   [](const auto& g, const auto& x, const auto& y) {
                     return where(x == y, g / 2, where(x < y, 0, g));
                   });
}

Tensor minimum(Operand a, Operand b) {
  return symmetric(Scalar::minimum, std::move(a), std::move(b),
                   [](const auto& g, const auto& x, const auto& y) {
                     return where(x == y, g / 2, where(x > y, 0, g));
                   });
}

Tensor operator==(Operand a, Operand b) {
  return predicate(Scalar::equal, std::move(a), std::move(b));
}

Tensor operator!=(Operand a, Operand b) {
  return predicate(Scalar::not_equal, std::move(a), std::move(b));
}

Tensor operator<(Operand a, Operand b) {
  return predicate(Scalar::less, std::move(a), std::move(b));
}

Tensor operator<=(Operand a, Operand b) {
  return predicate(Scalar::less_equal, std::move(a), std::move(b));
}

Tensor operator>(Operand a, Operand b) { return std::move(b) < std::move(a); }

Tensor operator>=(Operand a, Operand b) { return std::move(b) <= std::move(a); }

Tensor logical_not(Tensor x) { return Tensor(compute(Scalar::logical_not, std::move(x))); }

Tensor logical_and(Operand a, Operand b) {
  return predicate(Scalar::logical_and, std::move(a), std::move(b));
}

Tensor logical_or(Operand a, Operand b) {
  return predicate(Scalar::logical_or, std::move(a), std::move(b));
}

Tensor logical_xor(Operand a, Operand b) {
  return predicate(Scalar::logical_xor, std::move(a), std::move(b));
}

Tensor where(const Tensor& condition, Operand a, Operand b) {
  Operation operation("where", {a.tensor, b.tensor});
  Map map("where");
  const Expr chosen = map.read(condition.array());
  const Expr first = read(map, std::move(a));
  Array result = map.result(where(chosen, first, read(map, std::move(b))));
  return operation.finish(std::move(result), [condition](Backward& back) {
    if (back.wants(1)) back.give(1, where(condition, 0, back.upstream()));
    if (back.wants(0)) back.give(0, where(condition, std::move(back.upstream()), 0));
  });
}

Tensor dropout(Tensor x, double probability) {
  if (!(probability >= 0 && probability <= 1)) {
    fail("dropout: the probability is ", probability, ", not in [0, 1]");
  }
  if (probability == 0) return x;
  const Array kept = random_mask(x.shape(), 1 - probability, x.device());
  return scale_kept(std::move(x), kept, probability < 1 ? 1 / (1 - probability) : 0);
}

}  // namespace reel
