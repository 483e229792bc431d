#pragma once

#include <initializer_list>
#include <reel/autograd/tensor.hpp>
#include <vector>

namespace reel {

namespace detail {
REEL_API Tensor tensor_from(const void* values, size_t count, DType type, const Shape& shape,
                            Device device);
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

/// With no axes.
template <Element T, std::same_as<Device> On = Device>
Tensor tensor(T value, On device = {}) {
  return detail::tensor_from(&value, 1, dtype_of<T>(), {}, device);
}

struct TensorOptions {
  DType dtype = DType::float32;
  Device device{};
};

/// The type and device of `x`.
inline TensorOptions options_of(const Tensor& x) { return {x.dtype(), x.device()}; }

/// Its elements are not initialised.
REEL_API Tensor empty(const Shape& shape, TensorOptions options = {});
REEL_API Tensor full(const Shape& shape, Number value, TensorOptions options = {});
REEL_API Tensor zeros(const Shape& shape, TensorOptions options = {});
REEL_API Tensor ones(const Shape& shape, TensorOptions options = {});
inline Tensor empty_like(const Tensor& x) { return empty(x.shape(), options_of(x)); }
inline Tensor full_like(const Tensor& x, Number value) {
  return full(x.shape(), value, options_of(x));
}
inline Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
inline Tensor ones_like(const Tensor& x) { return full_like(x, 1); }
/// The identity matrix.
REEL_API Tensor eye(int64_t size, TensorOptions options = {});

/// 0, 1, ..., count - 1, as int64.
REEL_API Tensor arange(int64_t count, Device device = {});
template <std::floating_point T>
Tensor arange(T stop, Device device = {}) = delete;  // give the start too
/// start, start + step, ... up to but without `stop`: int64 if all are integers, or else float32.
REEL_API Tensor arange(Number start, Number stop, Number step, Device device = {});
inline Tensor arange(Number start, Number stop, Device device = {}) {
  return arange(start, stop, 1, device);
}
/// `count` evenly spaced numbers from `first` to `last`, both included.
REEL_API Tensor linspace(double first, double last, int64_t count, TensorOptions options = {});

struct BlobOptions {
  /// Whose memory it is. On a GPU, the work that writes it must have finished.
  Device device{};
  /// In elements. By default it is contiguous.
  Dims strides{};
  /// Is held until no tensor and no queued work needs the memory. Without one, keep the memory
  /// until those tensors are gone and the device has been synchronized.
  std::shared_ptr<const void> owner{};
};

/// A view of your own memory, which is neither copied nor ever written. See also `Tensor::data`.
template <Element T>
Tensor from_blob(const T* data, const Shape& shape, BlobOptions options = {}) {
  return Tensor(Array::wrap(data, shape, options.strides, dtype_of<T>(), options.device,
                            std::move(options.owner)));
}

/// Boolean [batch, size] from `lengths` [batch]: true at the positions before each length.
REEL_API Tensor length_mask(const Tensor& lengths, int64_t size);

namespace detail {
/// Refuses, naming `who`, lengths that are not [batch] and in 0 to `size`.
void check_lengths(const char* who, const Tensor& lengths, int64_t batch, int64_t size);
/// `length_mask`, after that check.
REEL_API Tensor live_positions(const char* who, const Tensor& lengths, int64_t batch, int64_t size);
}  // namespace detail

}  // namespace reel
