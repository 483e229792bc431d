#include <reel/autograd/ops/linalg/matrices.hpp>
#include <reel/core/map.hpp>

namespace reel::linalg {

Shape joined(Shape batch, const Shape& sizes) {
  for (const int64_t size : sizes) batch.push_back(size);
  return batch;
}

Problem::Problem(const char* who, const Tensor& given_a, Form form, const Tensor& given_b)
    : a(given_a), b(given_b), composite_(who), type_(a.array().dtype()) {
  if (a.rank() < 2 || (form != any && a.size(-1) != a.size(-2)))
    fail(who, ": ", a.shape(), " is not a ", form != any ? "square " : "",
         "matrix or a batch of them");
  if (b.defined()) {
    check_same_device(who, a.array(), b.array());
    type_ = promote(type_, b.dtype());
    has_vectors_ =
        b.rank() == 1 || (form != triangle && b.shape() == a.shape().part(0, a.rank() - 1));
    if (has_vectors_) b = b.unsqueeze(-1);
    if (b.rank() < 2 || b.size(-2) != a.size(-2))
      fail(who, ": a is ", a.shape(), " and b ", given_b.shape(), ", but they need as many rows");
    if (a.rank() == 2 && b.rank() > 2) {
      b = b.movedim(-2, 0);
      folded_ = b.shape().part(1, b.rank());
      b = b.flatten(1);
    }
    b = b.expand(
        joined(broadcast(who, batch_of(a.shape()), batch_of(b.shape())), {b.size(-2), b.size(-1)}));
  }
  if (!is_floating(type_)) type_ = DType::float32;
  for (Tensor* x : {&a, &b}) {
    if (!x->defined()) continue;
    if (std::max({x->size(-1) * x->size(-2), batch_of(x->shape()).product()}) > INT32_MAX / 4)
      fail(who, ": ", x->shape(), " is too large; a matrix may have 2^29 elements");
    *x = x->to(lane_of(type_));
  }
}

Tensor Problem::solution(Tensor x) const {
  if (folded_) x = x.unflatten(1, *folded_).movedim(0, -2);
  return result(has_vectors_ ? x.squeeze(-1) : x);
}

Array by_columns(const Array& x, bool may_be_shared) {
  const Array columns = x.transpose(-1, -2);
  return (may_be_shared ? columns.contiguous() : columns.clone())
      .reshape({batch_of(x.shape()).product(), x.size(-1), x.size(-2)});
}

Array from_columns(const Array& x, const Shape& batch) {
  return x.reshape(joined(batch, {x.size(1), x.size(2)})).transpose(-1, -2);
}

Array run(Factorisation call) {
  const Device device = call.a.device();
  call.status = filled({call.a.size(0)}, 0, DType::int32, device);
  if (call.a.numel() > 0) dispatch(device, call);
  return call.status.to(DType::boolean);
}

}  // namespace reel::linalg
