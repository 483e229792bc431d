#include <reel/autograd/complex.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

// A view, if the parts lie side by side already, as an FFT's do.
Array paired(const Array& real, const Array& imag) {
  Shape shape = real.shape();
  shape.push_back(2);
  if (real.shared_buffer() == imag.shared_buffer() && real.dtype() == imag.dtype() &&
      real.strides() == imag.strides() && imag.offset() - real.offset() == size_of(real.dtype())) {
    Dims strides = real.strides();
    strides.push_back(1);
    return Array::view(real.shared_buffer(), real.offset(), shape, strides, real.dtype());
  }
  Array pairs = Array::empty(shape, promote(real.dtype(), imag.dtype()), real.device());
  Map map("view_as_real");
  map.write(pairs.select(-1, 0), map.read(real));
  map.write(pairs.select(-1, 1), map.read(imag));
  map.run();
  return pairs;
}

}  // namespace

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
  check_same_device("view_as_real", z.real.array(), z.imag.array());
  return record("view_as_real", paired(z.real.array(), z.imag.array()), {z.real, z.imag},
                [](Backward& b) {
                  const Complex parts = view_as_complex(b.upstream());
                  b.give(0, parts.real);
                  b.give(1, parts.imag);
                });
}

Complex view_as_complex(const Tensor& pairs) {
  if (pairs.rank() == 0 || pairs.size(-1) != 2)
    fail("view_as_complex: the last axis of ", pairs.shape(), " must have a size of 2");
  const auto backward = [](Backward& b) {
    const Tensor& given = b.upstream(b.upstream(0).defined() ? 0 : 1);
    const auto part = [&](int i) {
      return b.upstream(i).defined() ? b.upstream(i)
                                     : zeros({}, options_of(given)).expand(given.shape());
    };
    b.give(0, view_as_real({part(0), part(1)}));
  };
  const std::vector<Tensor> parts =
      Operation("view_as_complex", {pairs})
          .finish({pairs.array().select(-1, 0), pairs.array().select(-1, 1)}, backward);
  return {parts[0], parts[1]};
}

}  // namespace reel
