#include <reel/core/array.hpp>
#include <reel/core/dispatch/lineage.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/dispatch/tracer.hpp>
#include <reel/core/map.hpp>
#include <utility>

namespace reel {

Array::Array(std::shared_ptr<Buffer> buffer, const Shape& shape, DType type)
    : buffer_(std::move(buffer)), shape_(shape), strides_(contiguous_strides(shape)), type_(type) {}

Array::~Array() = default;

Array Array::empty(const Shape& shape, DType type, Device device) {
  const int64_t bytes = checked_count("tensor", shape) * size_of(type);
  if (watchers.tracer != nullptr) [[unlikely]]
    return {watchers.tracer->new_buffer(device, bytes), shape, type};
  return {std::make_shared<Buffer>(device, bytes), shape, type};
}

Array Array::whole(std::shared_ptr<Buffer> buffer, DType type) {
  const int64_t count = buffer->bytes() / size_of(type);
  return {std::move(buffer), {count}, type};
}

Array Array::view(std::shared_ptr<Buffer> buffer, int64_t offset, const Shape& shape,
                  const Dims& strides, DType type) {
  Array result(std::move(buffer), shape, type);
  result.offset_ = offset;
  result.strides_ = strides;
  return result;
}

Array Array::in_buffer(std::shared_ptr<Buffer> other, DType type) const {
  Array view = *this;
  view.buffer_ = std::move(other);
  view.offset_ = offset_ / size_of(type_) * size_of(type);
  view.type_ = type;
  return view;
}

Array Array::from_host(const void* values, const Shape& shape, DType type, Device device) {
  const Untraced now;  // to a compiled step it is like a tensor that was captured
  Array result = empty(shape, type, device);
  if (watchers.lineage != nullptr) watchers.lineage->note_upload(result, values);
  if (result.numel() > 0) table(device).upload(device, result.data(), values, result.bytes());
  return result;
}

Array Array::borrow(void* data, const Shape& shape, DType type, Device device) {
  checked_count("tensor", shape);
  return {std::make_shared<Buffer>(device, data), shape, type};
}

Array Array::wrap(const void* data, const Shape& shape, const Dims& strides, DType type,
                  Device device, std::shared_ptr<const void> owner) {
  const bool has_elements = checked_count("from_blob", shape) > 0;
  if (!strides.empty() && strides.size() != shape.size()) {
    fail("from_blob: the strides ", strides, " do not match the shape ", shape);
  }
  if (has_elements && (data == nullptr || !table(device).reaches(device, data))) {
    fail("from_blob: the pointer is not to memory of ", device);
  }
  if (reinterpret_cast<uintptr_t>(data) % size_of(type) != 0) {
    fail("from_blob: the pointer is not aligned for ", type);
  }
  Array view(std::make_shared<Buffer>(device, const_cast<void*>(data), std::move(owner)), shape,
             type);
  if (!strides.empty()) view.strides_ = strides;
  if (watchers.tracer == nullptr) return view;
  // A compiled step's calls run after its code, which may refill or free the memory.
  const Untraced now;
  return view.clone();
}

void Array::check_is_computed() const {
  if (buffer_->shard) fail("a sharded tensor has no address; every rank can clone() it");
  if (watchers.tracer != nullptr && (buffer_->is_planned() || watchers.tracer->writes(*buffer_)))
    refuse_host_read();
}

bool Array::is_contiguous() const {
  int64_t expected = 1;
  const int64_t* stride = strides_.end();
  for (const int64_t* size = shape_.end(); size != shape_.begin(); expected *= *size) {
    --size;
    if (*--stride != expected && *size != 1) return numel() == 0;
  }
  return true;
}

bool Array::is_reusable() const {
  // The calls of a trace have yet to read what was made before it.
  const bool own = watchers.tracer == nullptr ? buffer_->owned() : buffer_->is_planned();
  return own && buffer_.use_count() == 1 && buffer_->role == Buffer::Role::value && is_contiguous();
}

Array Array::reshape(const Shape& shape) const {
  if (std::optional<Array> view = try_view(shape)) return *std::move(view);
  return clone().reshape(shape);
}

Array Array::contiguous() const { return is_contiguous() ? *this : clone(); }

Array Array::to(DType type) const {
  if (type == type_) return *this;
  Array result = empty(shape_, type, device());
  copy_into(result, *this);
  return result;
}

Array Array::to(Device target) const {
  if (target == device()) return *this;
  // In a trace, only what was made before it can move.
  if (buffer_->is_planned() ||
      (watchers.tracer != nullptr && buffer_->role != Buffer::Role::value)) {
    fail("compile: a step cannot move ", shape_, " from ", device(), " to ", target,
         ": make the tensor on ", target, ", or move it before the call");
  }
  const Untraced now;
  if (buffer_->shard) return clone().to(target);
  if (device().is_cpu()) return from_host(contiguous().data(), shape_, type_, target);
  const Array host = empty(shape_, type_, Device::cpu());
  to_host(host.data());
  return host.to(target);
}

Array Array::clone() const {
  Array result = empty(shape_, type_, device());
  copy_into(result, *this);
  return result;
}

void Array::to_host(void* destination) const {
  refuse_host_read();
  if (defined() && buffer_->shard) return clone().to_host(destination);
  if (numel() > 0) table(device()).download(device(), destination, contiguous().data(), bytes());
  synchronize(device());
}

void check_same_device(const char* who, const Array& a, const Array& b) {
  if (a.defined() && b.defined() && a.device() != b.device()) {
    fail(who, ": one tensor is on ", a.device(), " and another on ", b.device(),
         "; move one with to(device)");
  }
}

}  // namespace reel
