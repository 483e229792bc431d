// Element-wise functions of real numbers. They give float32 for integers and booleans.
#pragma once

#include <reel/autograd/operand.hpp>

namespace reel {

REEL_API Tensor exp(Tensor x);
REEL_API Tensor exp2(Tensor x);
/// exp(x) - 1, exact near 0.
REEL_API Tensor expm1(Tensor x);
REEL_API Tensor log(Tensor x);
REEL_API Tensor log2(Tensor x);
REEL_API Tensor log10(Tensor x);
/// log(1 + x), exact near 0.
REEL_API Tensor log1p(Tensor x);
REEL_API Tensor sqrt(Tensor x);
/// 1 / sqrt(x)
REEL_API Tensor rsqrt(Tensor x);

REEL_API Tensor sin(Tensor x);
REEL_API Tensor cos(Tensor x);
REEL_API Tensor tan(Tensor x);
REEL_API Tensor asin(Tensor x);
REEL_API Tensor acos(Tensor x);
REEL_API Tensor atan(Tensor x);
/// The angle of the point (x, y). Its gradient at the origin is 0.
REEL_API Tensor atan2(Operand y, Operand x);
REEL_API Tensor sinh(Tensor x);
REEL_API Tensor cosh(Tensor x);
REEL_API Tensor tanh(Tensor x);
REEL_API Tensor asinh(Tensor x);
REEL_API Tensor acosh(Tensor x);
REEL_API Tensor atanh(Tensor x);

REEL_API Tensor erf(Tensor x);
/// 1 - erf(x), exact for large x.
REEL_API Tensor erfc(Tensor x);
/// The inverse of `erf`.
REEL_API Tensor erfinv(Tensor x);
/// The logarithm of the size of the gamma function.
REEL_API Tensor lgamma(Tensor x);
/// The derivative of `lgamma`.
REEL_API Tensor digamma(Tensor x);
/// The modified Bessel functions of the first kind.
REEL_API Tensor i0(Tensor x);
REEL_API Tensor i1(Tensor x);

/// sqrt(a^2 + b^2), without overflow. Its gradient at the origin is 0.
REEL_API Tensor hypot(Operand a, Operand b);
/// The size of the first with the sign of the second, which may be -0.
REEL_API Tensor copysign(Operand size, Operand sign);

/// log(exp(a) + exp(b)), without overflow. At a tie, -inf too, each gets half of the gradient.
REEL_API Tensor logaddexp(Operand a, Operand b);
/// log(x / (1 - x)): the inverse of `sigmoid`.
REEL_API Tensor logit(const Tensor& x);
/// x * log(y), which is 0 with finite gradients where both are 0.
REEL_API Tensor xlogy(const Tensor& x, const Tensor& y);

}  // namespace reel
