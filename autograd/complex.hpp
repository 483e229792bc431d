// Complex values, as pairs of real tensors. A gradient is that of each part.
#pragma once

#include <reel/autograd/operand.hpp>

namespace reel {

/// The parts have one shape and type. For anything else, such as a view or a sum, use `map`.
struct REEL_API Complex {
  Tensor real, imag;

  const Shape& shape() const { return real.shape(); }
  /// Applies a linear function to each part: `z.map([](const Tensor& x) { return sum(x, 0); })`.
  Complex map(const auto& f) const { return {f(real), f(imag)}; }

  Complex operator-() const;
  Complex operator+(const Complex& z) const;
  Complex operator-(const Complex& z) const;
  Complex operator*(const Complex& z) const;
  Complex operator/(const Complex& z) const;
  Complex operator+(const Operand& x) const;
  Complex operator-(const Operand& x) const;
  Complex operator*(const Operand& x) const;
  Complex operator/(const Operand& x) const;
  friend Complex operator+(const Operand& x, const Complex& z) { return z + x; }
  friend Complex operator-(const Operand& x, const Complex& z) { return -z + x; }
  friend Complex operator*(const Operand& x, const Complex& z) { return z * x; }
  // A friend, so that the name `matmul` can still be passed as one function.
  friend REEL_API Complex matmul(const Complex& left, const Complex& right);
};

// Their gradients at 0 are 0.
REEL_API Tensor abs(const Complex& z);
REEL_API Tensor angle(const Complex& z);
/// The square of `abs`.
REEL_API Tensor squared_abs(const Complex& z);
REEL_API Complex conj(const Complex& z);
REEL_API Complex polar(const Tensor& size, const Tensor& angle);

/// With the two parts along a new last axis, as they lie in C and NumPy.
REEL_API Tensor view_as_real(const Complex& z);
REEL_API Complex view_as_complex(const Tensor& pairs);

}  // namespace reel
