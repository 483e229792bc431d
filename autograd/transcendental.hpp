// Element-wise functions of real numbers. They give float32 for integers and booleans.
#pragma once

#include <reel/autograd/operand.hpp>

namespace reel {

Tensor exp(Tensor x);
Tensor exp2(Tensor x);
/// exp(x) - 1, exact near 0.
Tensor expm1(Tensor x);
Tensor log(Tensor x);
Tensor log2(Tensor x);
Tensor log10(Tensor x);
/// log(1 + x), exact near 0.
Tensor log1p(Tensor x);
Tensor sqrt(Tensor x);
/// 1 / sqrt(x)
Tensor rsqrt(Tensor x);

Tensor sin(Tensor x);
Tensor cos(Tensor x);
Tensor tan(Tensor x);
Tensor asin(Tensor x);
Tensor acos(Tensor x);
Tensor atan(Tensor x);
/// The angle of the point (x, y). Its gradient at the origin is 0.
Tensor atan2(Operand y, Operand x);
Tensor sinh(Tensor x);
Tensor cosh(Tensor x);
Tensor tanh(Tensor x);
Tensor asinh(Tensor x);
Tensor acosh(Tensor x);
Tensor atanh(Tensor x);

Tensor erf(Tensor x);
/// 1 - erf(x), exact for large x.
Tensor erfc(Tensor x);

/// log(exp(a) + exp(b)), without overflow. At a tie, -inf too, each gets half of the gradient.
Tensor logaddexp(Operand a, Operand b);
/// log(x / (1 - x)): the inverse of `sigmoid`.
Tensor logit(const Tensor& x);
/// x * log(y), which is 0 with finite gradients where both are 0.
Tensor xlogy(const Tensor& x, const Tensor& y);

}  // namespace reel
