// Element-wise arithmetic. Integers wrap on overflow. Booleans add as OR and multiply as AND, and
// are not negated, subtracted or divided with each other.
#pragma once

#include <reel/autograd/operand.hpp>

namespace reel {

Tensor operator-(Tensor x);
Tensor abs(Tensor x);
/// -1, 0 or 1; NaN for NaN.
Tensor sign(Tensor x);
Tensor square(const Tensor& x);
Tensor reciprocal(Tensor x);

// Their gradient is 0, and integers are returned as they are. `round` takes a half to the even
// side.
Tensor floor(Tensor x);
Tensor ceil(Tensor x);
Tensor round(Tensor x);
Tensor trunc(Tensor x);

Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
/// float32 for integers.
Tensor operator/(Operand a, Operand b);
/// An integer to a negative power is truncated, or refused if the power is a plain number.
Tensor pow(Operand base, Operand exponent);

// An integer divided by 0 gives 0 in each of these.
/// floor(a / b), exactly.
Tensor floor_divide(Operand a, Operand b);
/// With the sign of `b`, as in Python.
Tensor remainder(Operand a, Operand b);
inline Tensor operator%(Operand a, Operand b) { return remainder(std::move(a), std::move(b)); }
/// With the sign of `a`, as in C.
Tensor fmod(Operand a, Operand b);

/// NaN if either is. At a tie each gets half of the gradient.
Tensor maximum(Operand a, Operand b);
Tensor minimum(Operand a, Operand b);
/// x gets the whole gradient at a bound too.
Tensor clamp(Tensor x, Operand low, Operand high);
Tensor clamp_min(Tensor x, Operand low);
Tensor clamp_max(Tensor x, Operand high);
/// start + weight * (end - start)
Tensor lerp(const Tensor& start, Operand end, Operand weight);

// These give the variable a new value, and leave its copies alone.
inline Tensor& operator+=(Tensor& x, Operand y) { return x = x + std::move(y); }
inline Tensor& operator-=(Tensor& x, Operand y) { return x = x - std::move(y); }
inline Tensor& operator*=(Tensor& x, Operand y) { return x = x * std::move(y); }
inline Tensor& operator/=(Tensor& x, Operand y) { return x = x / std::move(y); }

}  // namespace reel
