#include <cmath>
#include <optional>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/creation.hpp>
#include <reel/autograd/engine/tape_storage.hpp>
#include <reel/autograd/ops/elementwise/formula.hpp>

namespace reel {

using namespace formula;

namespace {

void give_zeros(Backward& b, int input) {
  if (b.wants(input)) b.give(input, on_tape(zeros(b.shape(input), options_of(b.upstream()))));
}

// For an operation that is constant between its jumps.
Tensor stepwise(Scalar op, Tensor&& x) {
  return record_unary(op, std::move(x), Save::nothing, [](Backward& b) { give_zeros(b, 0); });
}

Tensor rounded(Scalar op, Tensor&& x) {
  return is_floating(x.dtype()) ? stepwise(op, std::move(x)) : std::move(x);
}

Tensor clamp_to_numbers(Tensor&& x, std::optional<Number> low, std::optional<Number> high) {
  return unary(
      "clamp", std::move(x),
      [=](Expr x) {
        if (low) x = where(x < *low, *low, x);
        return high ? where(x > *high, *high, x) : x;
      },
      [=](auto g, const auto& x) {
        if (low) g = where(x < *low, 0, g);
        if (high) g = where(x > *high, 0, g);
        return g;
      });
}

}  // namespace

Tensor operator-(Tensor x) {
  return record_unary(Scalar::neg, std::move(x), Save::nothing,
                      [](Backward& b) { b.give(0, -std::move(b.upstream())); });
}

Tensor abs(Tensor x) {
  return unary(Scalar::abs, std::move(x), Save::inputs,
               [](const auto& g, const auto& x) { return where(x > 0, g, where(x < 0, -g, 0)); });
}

Tensor sign(Tensor x) { return stepwise(Scalar::sign, std::move(x)); }
Tensor floor(Tensor x) { return rounded(Scalar::floor, std::move(x)); }
Tensor ceil(Tensor x) { return rounded(Scalar::ceil, std::move(x)); }
Tensor round(Tensor x) { return rounded(Scalar::round, std::move(x)); }
Tensor trunc(Tensor x) { return rounded(Scalar::trunc, std::move(x)); }

namespace {

Operand is_missing(const Operand& x) {
  return x.is_number ? Operand(std::isnan(x.number.value())) : Operand(isnan(x.tensor));
}

}  // namespace

Tensor square(const Tensor& x) {
  return unary(
      "square", Autocast::raised(x), [](const Expr& x) { return x * x; },
      [](const auto& g, const auto& x) { return g * (2 * x); });
}

Tensor fmax(const Operand& a, const Operand& b) { return where((a < b) | is_missing(a), b, a); }
Tensor fmin(const Operand& a, const Operand& b) { return where((a > b) | is_missing(a), b, a); }

Tensor reciprocal(Tensor x) { return 1 / std::move(x); }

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
      if (back.b.wants(i)) back.b.give(i, mul_or_zero(back.b.upstream(), back.operand(1 - i)));
    }
  });
}

Tensor operator/(Operand a, Operand b) {
  const Save save = b.is_number ? Save::others : Save::inputs;
  return binary(Scalar::div, std::move(a), std::move(b), save, [](BinaryBackward back) {
    if (back.b.wants(0)) back.b.give(0, div_or_zero(back.b.upstream(), back.operand(1)));
    back.give(1, [](const auto& g, const auto& y, const auto& x) { return -(g / y) * (x / y); });
  });
}

Tensor pow(Operand base, Operand exponent) {
  base.tensor = Autocast::raised(std::move(base.tensor));
  if (exponent.is_number && !base.is_number) {
    const double power = exponent.number.value();
    const bool floating = is_floating(base.tensor.dtype());
    if (floating && power == 2) return square(base.tensor);
    if (floating && power == 0.5) return sqrt(std::move(base.tensor));
    if (!floating && power < 0 && !is_floating(exponent.number.dtype())) {
      fail("pow: integers have no power of ", power, "; write the exponent as a float");
    }
  }
  return binary(Scalar::pow, std::move(base), std::move(exponent), Save::inputs,
                [](BinaryBackward back) {
                  // x^0 is constant at x = 0 too, and 0^y is constant for y > 0.
                  back.give(0, [](const auto& g, const auto& x, const auto& y) {
                    return g * y *
                           pow(where((y == 0) & (x == 0), 1, x).to(lane_of(g.dtype())),
                               y.to(lane_of(g.dtype())) - 1);
                  });
                  back.give(1, [](const auto& g, const auto& y, const auto& x) {
                    return g * pow(x, y) * log(where(x == 0, 1, x).to(lane_of(g.dtype())));
                  });
                });
}

Tensor floor_divide(Operand a, Operand b) {
  return binary(Scalar::floor_divide, std::move(a), std::move(b), Save::nothing,
                [](BinaryBackward back) {
                  for (const int i : {0, 1}) give_zeros(back.b, i);
                });
}

Tensor remainder(Operand a, Operand b) {
  return binary(
      Scalar::remainder, std::move(a), std::move(b), Save::inputs, [](BinaryBackward back) {
        back.b.give(0, back.b.upstream());
        back.give(
            1, [](const auto& g, const auto& y, const auto& x) { return -g * floor_divide(x, y); });
      });
}

Tensor fmod(Operand a, Operand b) {
  return binary(Scalar::fmod, std::move(a), std::move(b), Save::inputs, [](BinaryBackward back) {
    back.b.give(0, back.b.upstream());
    back.give(1, [](const auto& g, const auto& y, const auto& x) {
      return -g * round((x - fmod(x, y)) / y);
    });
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

Tensor clamp(Tensor x, Operand low, Operand high) {
  if (!low.is_number || !high.is_number || low.number.value() > high.number.value()) {
    return clamp_max(clamp_min(std::move(x), std::move(low)), std::move(high));
  }
  return clamp_to_numbers(std::move(x), low.number, high.number);
}

Tensor clamp_min(Tensor x, Operand low) {
  if (low.is_number) return clamp_to_numbers(std::move(x), low.number, std::nullopt);
  const Tensor below = (x < low) | isnan(low.tensor);
  return where(below, std::move(low), std::move(x));
}

Tensor clamp_max(Tensor x, Operand high) {
  if (high.is_number) return clamp_to_numbers(std::move(x), std::nullopt, high.number);
  const Tensor above = (x > high) | isnan(high.tensor);
  return where(above, std::move(high), std::move(x));
}

Tensor lerp(const Tensor& start, Operand end, Operand weight) {
  return start + std::move(weight) * (std::move(end) - start);
}

}  // namespace reel
