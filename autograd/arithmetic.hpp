// Element-wise arithmetic. Integers wrap on overflow. Booleans add as OR and multiply as AND, and
// are not negated, subtracted or divided with each other.
#pragma once

#include <reel/autograd/operand.hpp>

namespace reel {

REEL_API Tensor operator-(Tensor x);
REEL_API Tensor abs(Tensor x);
/// -1, 0 or 1; NaN for NaN.
REEL_API Tensor sign(Tensor x);
REEL_API Tensor square(const Tensor& x);
REEL_API Tensor reciprocal(Tensor x);

// Their gradient is 0, and integers are returned as they are. `round` takes a half to the even
// side.
REEL_API Tensor floor(Tensor x);
REEL_API Tensor ceil(Tensor x);
REEL_API Tensor round(Tensor x);
REEL_API Tensor trunc(Tensor x);

REEL_API Tensor operator+(Operand a, Operand b);
REEL_API Tensor operator-(Operand a, Operand b);
REEL_API Tensor operator*(Operand a, Operand b);
/// float32 for integers.
REEL_API Tensor operator/(Operand a, Operand b);
/// An integer to a negative power is truncated, or refused if the power is a plain number.
REEL_API Tensor pow(Operand base, Operand exponent);

// An integer divided by 0 gives 0 in each of these.
/// floor(a / b), exactly.
REEL_API Tensor floor_divide(Operand a, Operand b);
/// With the sign of `b`, as in Python.
REEL_API Tensor remainder(Operand a, Operand b);
inline Tensor operator%(Operand a, Operand b) { return remainder(std::move(a), std::move(b)); }
/// With the sign of `a`, as in C.
REEL_API Tensor fmod(Operand a, Operand b);

/// NaN if either is. At a tie each gets half of the gradient.
REEL_API Tensor maximum(Operand a, Operand b);
REEL_API Tensor minimum(Operand a, Operand b);
/// These pass over a NaN. At a tie, `a` gets the gradient.
REEL_API Tensor fmax(const Operand& a, const Operand& b);
REEL_API Tensor fmin(const Operand& a, const Operand& b);
/// x gets the whole gradient at a bound too.
REEL_API Tensor clamp(Tensor x, Operand low, Operand high);
REEL_API Tensor clamp_min(Tensor x, Operand low);
REEL_API Tensor clamp_max(Tensor x, Operand high);
/// start + weight * (end - start)
REEL_API Tensor lerp(const Tensor& start, Operand end, Operand weight);

// These give the variable a new value, and leave its copies alone.
inline Tensor& operator+=(Tensor& x, Operand y) { return x = x + std::move(y); }
inline Tensor& operator-=(Tensor& x, Operand y) { return x = x - std::move(y); }
inline Tensor& operator*=(Tensor& x, Operand y) { return x = x * std::move(y); }
inline Tensor& operator/=(Tensor& x, Operand y) { return x = x / std::move(y); }

}  // namespace reel
