#include <dlpack/dlpack.h>

#include <algorithm>
#include <reel/data/dlpack.hpp>

namespace reel {
namespace {

constexpr uint8_t boolean_code = 6;  // which older headers lack

uint8_t code_of(DType type) {
  if (type == DType::boolean) return boolean_code;
  if (is_floating(type)) return type == DType::bfloat16 ? kDLBfloat : kDLFloat;
  return to_string(type)[0] == 'u' ? kDLUInt : kDLInt;
}

DType type_of(DLDataType given) {
  for (int i = 0; i <= static_cast<int>(DType::float64); ++i) {
    const auto type = static_cast<DType>(i);
    if (given.code == code_of(type) && given.bits == 8 * size_of(type) && given.lanes == 1)
      return type;
  }
  fail("from_dlpack: Reel has no type of code ", given.code, " with ", given.lanes, " lanes of ",
       given.bits, " bits");
}

struct Lent {
  Array array;
  DLManagedTensor managed{.dl_tensor = {.device = {kDLCPU, 0}}};
};

}  // namespace

// A weight will change, and few takers accept a negative stride.
DLManagedTensor* to_dlpack(const Tensor& x) {
  const bool needs_copy = x.array().buffer().role != Buffer::Role::value ||
                          x.array().buffer().shard ||
                          std::ranges::any_of(x.strides(), [](int64_t step) { return step < 0; });
  auto lent = std::make_unique<Lent>(needs_copy ? x.array().clone() : x.array());
  const Array& array = lent->array;
  synchronize(x.device());
  lent->managed = {{array.data<char>(),
                    {x.device().is_cpu() ? kDLCPU : kDLCUDA, x.device().index()},
                    x.rank(),
                    {code_of(x.dtype()), static_cast<uint8_t>(8 * size_of(x.dtype())), 1},
                    const_cast<int64_t*>(array.shape().begin()),
                    const_cast<int64_t*>(array.strides().begin()),
                    0},
                   lent.get(),
                   [](DLManagedTensor* self) { delete static_cast<Lent*>(self->manager_ctx); }};
  return &lent.release()->managed;
}

Tensor from_dlpack(DLManagedTensor* given) {
  if (given == nullptr) fail("from_dlpack: the tensor is null");
  const std::shared_ptr<DLManagedTensor> owner(given, [](DLManagedTensor* self) {
    if (self->deleter != nullptr) self->deleter(self);
  });
  const DLTensor& x = given->dl_tensor;
  const DLDeviceType place = x.device.device_type;
  if (place != kDLCPU && place != kDLCUDAHost && place != kDLCUDA)
    fail("from_dlpack: the device of type ", static_cast<int>(place),
         " is neither the CPU nor CUDA");
  Shape shape;
  Dims strides;
  for (int i = 0; i < x.ndim; ++i) {
    shape.push_back(x.shape[i]);
    if (x.strides != nullptr) strides.push_back(x.strides[i]);
  }
  const Device device = place == kDLCUDA ? Device::cuda(x.device.device_id) : Device::cpu();
  return Tensor(Array::wrap(static_cast<const std::byte*>(x.data) + x.byte_offset, shape, strides,
                            type_of(x.dtype), device, owner));
}

}  // namespace reel
