#include <algorithm>
#include <cmath>
#include <reel/autograd/creation.hpp>
#include <reel/autograd/elementwise.hpp>
#include <reel/autograd/engine/tape_storage.hpp>
#include <reel/core/dispatch/fault.hpp>
#include <reel/core/map.hpp>

namespace reel {

Tensor detail::tensor_from(const void* values, size_t count, DType type, const Shape& shape,
                           Device device) {
  if (checked_count("tensor", shape) != static_cast<int64_t>(count)) {
    fail("tensor: the shape ", shape, " has ", shape.product(), " elements, but there are ", count,
         " values");
  }
  return Tensor(Array::from_host(values, shape, type, device));
}

Tensor empty(const Shape& shape, TensorOptions options) {
  if (observers.checks_results) return zeros(shape, options);  // old NaN would be a false alarm
  return Tensor(Array::empty(shape, options.dtype, options.device));
}

Tensor full(const Shape& shape, Number value, TensorOptions options) {
  return Tensor(filled(shape, value, options.dtype, options.device));
}

Tensor zeros(const Shape& shape, TensorOptions options) { return full(shape, 0, options); }
Tensor ones(const Shape& shape, TensorOptions options) { return full(shape, 1, options); }

Tensor eye(int64_t size, TensorOptions options) {
  const Array result = filled({size, size}, 0, options.dtype, options.device);
  fill(result.diagonal(0, 0, 1), 1);
  return Tensor(result);
}

Tensor arange(int64_t count, Device device) {
  checked_count("arange", {count});
  return Tensor(positions(count, device));
}

Tensor arange(Number start, Number stop, Number step, Device device) {
  const bool real =
      is_floating(start.dtype()) || is_floating(stop.dtype()) || is_floating(step.dtype());
  const auto exact = [real](Number x) -> long double {
    return real ? x.value() : static_cast<long double>(x.integer());
  };
  const long double steps = (exact(stop) - exact(start)) / exact(step);
  if (!(std::abs(steps) < 0x1p59) || std::isinf(step.value())) {
    fail("arange: cannot count from ", start.value(), " to ", stop.value(), " in steps of ",
         step.value());
  }
  // For floats the quotient is rounded to a double first, as in NumPy.
  const auto count = static_cast<int64_t>(std::ceil(real ? static_cast<double>(steps) : steps));
  const Array result =
      Array::empty({std::max<int64_t>(count, 0)}, real ? DType::float32 : DType::int64, device);
  Map map("arange");
  map.write(result, map.position().to(real ? DType::float64 : DType::int64) * step + start);
  map.run();
  return Tensor(result);
}

Tensor linspace(double first, double last, int64_t count, TensorOptions options) {
  checked_count("linspace", {count});
  const Array result = Array::empty({count}, options.dtype, options.device);
  Map map("linspace");
  // In the program, so that an export finds it for any count.
  const Expr step = (last - first) / maximum(map.constant(count - 1, DType::float64), 1);
  const Expr i = map.position().to(DType::float64);
  // Each half counts from its own end, so that both ends are exact.
  map.write(result, where(2 * i < count, first + i * step, last - (count - 1 - i) * step));
  map.run();
  return Tensor(result);
}

Tensor length_mask(const Tensor& lengths, int64_t size) {
  if (lengths.rank() != 1 || !is_integer(lengths.dtype())) {
    fail("length_mask: the lengths must be integers with one axis, not ", lengths.dtype(), " ",
         lengths.shape());
  }
  return arange(size, lengths.device()) < lengths.unsqueeze(1);
}

void detail::check_lengths(const char* who, const Tensor& lengths, int64_t batch, int64_t size) {
  if (lengths.shape() != Shape{batch} || !is_integer(lengths.dtype())) {
    fail(who, ": the lengths are ", lengths.dtype(), " ", lengths.shape(), ", not integers [",
         batch, "]");
  }
  fail_if(((lengths < 0) | (lengths > size)).array(),
          "a length is negative, or longer than its padded sequence");
}

Tensor detail::live_positions(const char* who, const Tensor& lengths, int64_t batch, int64_t size) {
  check_lengths(who, lengths, batch, size);
  return length_mask(lengths, size);
}

}  // namespace reel
