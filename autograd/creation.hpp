#pragma once

#include <initializer_list>
#include <reel/autograd/tensor.hpp>
#include <vector>

namespace reel {

namespace detail {
Tensor tensor_from(const void* values, size_t count, DType type, const Shape& shape, Device device);
}

/// A copy of `values` in row-major order. Its type is theirs: `float` gives float32, `double`
/// float64, and `int` int32.
template <Element T>
Tensor tensor(const std::vector<T>& values, const Shape& shape, Device device = {}) {
  if constexpr (std::same_as<T, bool>) {
    const std::vector<uint8_t> bytes(values.begin(), values.end());
    return detail::tensor_from(bytes.data(), bytes.size(), DType::boolean, shape, device);
  } else {
    return detail::tensor_from(values.data(), values.size(), dtype_of<T>(), shape, device);
  }
}

template <Element T = float>
Tensor tensor(std::initializer_list<T> values, const Shape& shape, Device device = {}) {
  return detail::tensor_from(values.begin(), values.size(), dtype_of<T>(), shape, device);
}

/// With one axis. (`On` is a template parameter so that `{}` means a shape, never a device.)
template <Element T, std::same_as<Device> On = Device>
Tensor tensor(const std::vector<T>& values, On device = {}) {
  return tensor(values, {values.size()}, device);
}

template <Element T, std::same_as<Device> On = Device>
Tensor tensor(std::initializer_list<T> values, On device = {}) {
  return tensor(values, {values.size()}, device);
}

struct TensorOptions {
  DType dtype = DType::float32;
  Device device{};
};

/// The type and device of `x`.
inline TensorOptions options_of(const Tensor& x) { return {x.dtype(), x.device()}; }

Tensor full(const Shape& shape, Number value, TensorOptions options = {});
Tensor zeros(const Shape& shape, TensorOptions options = {});
Tensor ones(const Shape& shape, TensorOptions options = {});
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);

/// 0, 1, ..., count - 1, as int64.
Tensor arange(int64_t count, Device device = {});

/// Uniform in [0, 1). See `manual_seed`.
Tensor rand(const Shape& shape, TensorOptions options = {});
/// Normal, with mean 0 and deviation 1.
Tensor randn(const Shape& shape, TensorOptions options = {});

/// Boolean [batch, size] from `lengths` [batch]: true at the positions before each length.
Tensor length_mask(const Tensor& lengths, int64_t size);

}  // namespace reel
