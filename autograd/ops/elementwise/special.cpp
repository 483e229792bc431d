#include <cmath>
#include <numbers>
#include <reel/autograd/ops/elementwise/formula.hpp>

namespace reel {
namespace {

using namespace formula;
using std::numbers::pi;

// As `digamma`: a reflection, eight steps up, and the asymptotic series.
template <class T>
T trigamma(const T& x) {
  const T one = (x <= INFINITY).to(x.dtype());  // a map holds only so many numbers
  T z = where(x < 0, one - x, x), r = one / z, steps = r * r;
  for (int k = 1; k <= 8; ++k) {
    z = z + one;
    r = one / z;
    if (k < 8) steps = steps + r * r;
  }
  const T u = r * r;
  T series = u * (7.0 / 6) - 691.0 / 2730;
  for (const double term : {5.0 / 66, -1.0 / 30, 1.0 / 42, -1.0 / 30, 1.0 / 6})
    series = series * u + term;
  const T positive = steps + r + u * (r * series + 0.5);
  const T pole = pi / sin(pi * (x - round(x)));
  return where(x < 0, pole * pole - positive, positive);
}

}  // namespace

Tensor erfinv(Tensor x) {
  return unary(Scalar::erfinv, std::move(x), Save::output, [](const auto& g, const auto& y) {
    return g * (exp(y * y) * (0.5 / std::numbers::inv_sqrtpi));
  });
}

Tensor lgamma(Tensor x) {
  return unary(Scalar::lgamma, std::move(x), Save::inputs,
               [](const auto& g, const auto& x) { return g * digamma(x); });
}

Tensor digamma(Tensor x) {
  return unary(Scalar::digamma, std::move(x), Save::inputs,
               [](const auto& g, const auto& x) { return g * trigamma(x.to(lane_of(x.dtype()))); });
}

Tensor i0(Tensor x) {
  return unary(Scalar::i0, std::move(x), Save::inputs,
               [](const auto& g, const auto& x) { return g * i1(x); });
}

Tensor i1(Tensor x) {
  return unary(Scalar::i1, std::move(x), Save::inputs, [](const auto& g, const auto& x) {
    return g * where(x == 0, 0.5, i0(x) - i1(x) / x);
  });
}

Tensor hypot(Operand a, Operand b) {
  return symmetric(Scalar::hypot, std::move(a), std::move(b),
                   [](const auto& g, const auto& own, const auto& other) {
                     const auto length = hypot(own, other);
                     return g * (own / where(length == 0, 1, length));
                   });
}

Tensor copysign(Operand size, Operand sign) {
  return binary(Scalar::copysign, std::move(size), std::move(sign), Save::inputs,
                [](BinaryBackward back) {
                  back.give(0, [](const auto& g, const auto& own, const auto& other) {
                    return g * where(own == 0, 0, copysign(1, own) * copysign(1, other));
                  });
                });
}

}  // namespace reel
