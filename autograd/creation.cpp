#include <numbers>
#include <reel/autograd/creation.hpp>
#include <reel/autograd/elementwise.hpp>
#include <reel/core/map.hpp>
#include <reel/core/random.hpp>

namespace reel {

Tensor detail::tensor_from(const void* values, size_t count, DType type, const Shape& shape,
                           Device device) {
  if (checked_count("tensor", shape) != static_cast<int64_t>(count)) {
    fail("tensor: the shape ", shape, " has ", shape.product(), " elements, but there are ", count,
         " values");
  }
  return Tensor(Array::from_host(values, shape, type, device));
}

Tensor full(const Shape& shape, Number value, TensorOptions options) {
  return Tensor(filled(shape, value, options.dtype, options.device));
}

Tensor zeros(const Shape& shape, TensorOptions options) { return full(shape, 0, options); }
Tensor ones(const Shape& shape, TensorOptions options) { return full(shape, 1, options); }
Tensor zeros_like(const Tensor& x) { return zeros(x.shape(), options_of(x)); }
Tensor ones_like(const Tensor& x) { return ones(x.shape(), options_of(x)); }

Tensor arange(int64_t count, Device device) {
  Array result = Array::empty({count}, DType::int64, device);
  Map map("arange");
  map.write(result, map.position());
  map.run();
  return Tensor(std::move(result));
}

Tensor rand(const Shape& shape, TensorOptions options) {
  if (!is_floating(options.dtype)) fail("rand: the type must be floating, not ", options.dtype);
  Tensor uniform(random_uniform(shape, options.device));
  if (size_of(options.dtype) > 2) return uniform.to(options.dtype);
  // Rounding to 16 bits would give 1 now and then.
  const double below_one = 1 - (options.dtype == DType::float16 ? 0x1p-11 : 0x1p-8);
  return minimum(std::move(uniform), below_one).to(options.dtype);
}

Tensor randn(const Shape& shape, TensorOptions options) {
  if (!is_floating(options.dtype)) fail("randn: the type must be floating, not ", options.dtype);
  Map map("randn");  // Box and Muller's transform
  const Expr radius = sqrt(-2 * log(1 - map.read(random_uniform(shape, options.device))));
  const Expr angle = 2 * std::numbers::pi * map.read(random_uniform(shape, options.device));
  return Tensor(map.result((radius * cos(angle)).to(options.dtype)));
}

Tensor length_mask(const Tensor& lengths, int64_t size) {
  if (lengths.rank() != 1 || !is_integer(lengths.dtype())) {
    fail("length_mask: the lengths must be integers with one axis, not ", lengths.dtype(), " ",
         lengths.shape());
  }
  return arange(size, lengths.device()) < lengths.unsqueeze(1);
}

}  // namespace reel
