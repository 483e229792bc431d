// Element-wise operations. They broadcast as NumPy's do, and promote types as `promote` says.
// Arguments are taken by value, so that a temporary's buffer can hold the result.
#pragma once

#include <reel/autograd/parameter.hpp>
#include <reel/autograd/tensor.hpp>

namespace reel {

/// A tensor, a parameter or a plain number. An operation needs at least one that is not a number.
struct Operand {
  Operand(Tensor value) : tensor(std::move(value)) {}
  Operand(const Parameter& value) : tensor(value) {}
  Operand(Number value) : number(value), is_number(true) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T value) : Operand(Number(value)) {}

  Tensor tensor;
  Number number = 0;
  bool is_number = false;
};

Tensor operator-(Tensor x);
Tensor abs(Tensor x);
Tensor relu(Tensor x);

// These give float32 for integers.
Tensor exp(Tensor x);
Tensor log(Tensor x);
Tensor sqrt(Tensor x);
Tensor sin(Tensor x);
Tensor cos(Tensor x);
Tensor tanh(Tensor x);
Tensor sigmoid(Tensor x);
/// x * sigmoid(x)
Tensor silu(Tensor x);
Tensor operator/(Operand a, Operand b);
Tensor pow(Operand base, Operand exponent);
/// log(exp(a) + exp(b)), without overflow. Its gradient is finite where both are -inf.
Tensor logaddexp(Operand a, Operand b);

Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
/// NaN if either is. At a tie each gets half of the gradient.
Tensor maximum(Operand a, Operand b);
Tensor minimum(Operand a, Operand b);

// These give booleans.
Tensor operator==(Operand a, Operand b);
Tensor operator!=(Operand a, Operand b);
Tensor operator<(Operand a, Operand b);
Tensor operator<=(Operand a, Operand b);
Tensor operator>(Operand a, Operand b);
Tensor operator>=(Operand a, Operand b);
Tensor logical_not(Tensor x);
Tensor logical_and(Operand a, Operand b);
Tensor logical_or(Operand a, Operand b);
Tensor logical_xor(Operand a, Operand b);

/// `a` where the boolean `condition` holds, and `b` elsewhere. NaN on the other side is harmless.
Tensor where(const Tensor& condition, Operand a, Operand b);

/// Zeroes each element with that probability, and scales the others so that the mean is kept.
Tensor dropout(Tensor x, double probability);

}  // namespace reel
