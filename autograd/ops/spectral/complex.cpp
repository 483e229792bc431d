#include <reel/autograd/complex.hpp>
#include <reel/autograd/operations.hpp>

namespace reel {

Complex Complex::operator-() const { return {-real, -imag}; }
Complex Complex::operator+(const Complex& z) const { return {real + z.real, imag + z.imag}; }
Complex Complex::operator-(const Complex& z) const { return {real - z.real, imag - z.imag}; }
Complex Complex::operator*(const Complex& z) const {
  return {real * z.real - imag * z.imag, real * z.imag + imag * z.real};
}
Complex Complex::operator/(const Complex& z) const {
  const Tensor size = abs(z);  // whose square could overflow
  return *this * (conj(z) / size) / size;
}

Complex Complex::operator+(const Operand& x) const {
  const Tensor sum = real + x;
  return {sum, imag.to(sum.dtype()).expand(sum.shape())};
}
Complex Complex::operator-(const Operand& x) const {
  const Tensor difference = real - x;
  return {difference, imag.to(difference.dtype()).expand(difference.shape())};
}
Complex Complex::operator*(const Operand& x) const { return {real * x, imag * x}; }
Complex Complex::operator/(const Operand& x) const { return {real / x, imag / x}; }

Tensor abs(const Complex& z) { return hypot(z.real, z.imag); }
Tensor angle(const Complex& z) { return atan2(z.imag, z.real); }
Tensor squared_abs(const Complex& z) { return square(z.real) + square(z.imag); }
Complex conj(const Complex& z) { return {z.real, -z.imag}; }
Complex polar(const Tensor& size, const Tensor& angle) {
  return {size * cos(angle), size * sin(angle)};
}

Complex matmul(const Complex& left, const Complex& right) {
  return {matmul(left.real, right.real) - matmul(left.imag, right.imag),
          matmul(left.real, right.imag) + matmul(left.imag, right.real)};
}

Tensor view_as_real(const Complex& z) {
  if (z.real.shape() != z.imag.shape())
    fail("the parts of a complex tensor are ", z.real.shape(), " and ", z.imag.shape());
  return stack({z.real, z.imag}, -1);
}

Complex view_as_complex(const Tensor& pairs) {
  if (pairs.rank() == 0 || pairs.size(-1) != 2)
    fail("view_as_complex: the last axis of ", pairs.shape(), " must have a size of 2");
  const std::vector<Tensor> parts = unbind(pairs, -1);
  return {parts[0], parts[1]};
}

}  // namespace reel
