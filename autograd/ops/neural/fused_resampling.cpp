#include <reel/autograd/ops/neural/fused_resampling.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/exporter.hpp>

namespace reel::detail {
namespace {

using Kind = call::Resample::Kind;

// About how many terms a written element adds up along spatial axis i.
int64_t terms_along(const call::Resample& call, int i, bool adjoint) {
  const int64_t in = call.x.size(i + 1);
  const int64_t out = call.y.size(i + 1);
  int64_t terms = call.kernel[i];
  if (call.kind == Kind::adaptive_pool) terms = ceil_div(in, out);
  if (call.kind == Kind::linear && in != out) terms = 2;
  if (call.kind == Kind::cubic && in != out) terms = 4;
  if (call.antialias) terms *= ceil_div(in, out);
  return adjoint ? ceil_div(terms * out, in) : terms;
}

// One thread adds up an element's terms, so very many of them are left to the composed form.
bool is_small(const call::Resample& call) {
  bool small = call.x.numel() > 0;
  for (int i = 0; i < 3 && small; ++i) {
    small = std::max({call.x.size(i + 1), call.y.size(i + 1), call.kernel[i], call.stride[i]}) <
                INT32_MAX / 4 &&
            std::max(terms_along(call, i, false), terms_along(call, i, true)) <= 1024;
  }
  return small;
}

Array run(const char* who, call::Resample call, const Array& from, const Shape& shape) {
  Array to = Array::empty(shape, from.dtype(), from.device());
  call.x = with_three_sizes(call.adjoint ? to : from);
  call.y = with_three_sizes(call.adjoint ? from : to);
  dispatch(from.device(), call, who);
  return to;
}

call::Resample along_one_axis(const call::Resample& settings, int i) {
  call::Resample one{settings.kind, settings.align_corners};
  one.adjoint = settings.adjoint;
  one.antialias = settings.antialias;
  one.steps[i] = settings.steps[i];
  one.kernel[i] = settings.kernel[i];
  one.stride[i] = settings.stride[i];
  one.padding[i] = settings.padding[i];
  return one;
}

// With arrays that have only their shapes and their type.
call::Resample sketched(call::Resample call, const Array& from, const Shape& shape, DType type) {
  const auto sketch = [&](const Shape& sizes) {
    return with_three_sizes(Array::borrow(nullptr, sizes, type, from.device()));
  };
  call.x = sketch(call.adjoint ? shape : from.shape());
  call.y = sketch(call.adjoint ? from.shape() : shape);
  return call;
}

// Wide windows go an axis at a time, which costs the sum of their sides instead of the product.
Array resampled(const char* who, const call::Resample& settings, const Array& x,
                const Shape& shape) {
  const call::Resample call = sketched(settings, x, shape, x.dtype());
  Dims terms;
  for (int i = 0; i < 3; ++i) terms.push_back(terms_along(call, i, call.adjoint));
  if (terms.product() <= std::min<int64_t>(512, 16 + 16 * x.numel() / shape.product()))
    return run(who, settings, x.contiguous(), shape);
  Array y = with_three_sizes(x).to(DType::float32).contiguous();
  const Shape& sizes = (call.adjoint ? call.x : call.y).shape();
  for (const bool grows : {false, true}) {  // so that no step is larger than both ends
    for (int i = 0; i < 3; ++i) {
      const int64_t size = call.adjoint ? call.y.size(i + 1) : call.x.size(i + 1);
      if (grows == (sizes[i + 1] > size) && (sizes[i + 1] != size || call.kernel[i] > 1))
        y = run(who, along_one_axis(settings, i), y, y.shape().with(i + 1, sizes[i + 1]));
    }
  }
  return y.to(x.dtype()).reshape(shape);
}

// It is linear, and each direction is the other's gradient.
Tensor recorded(const char* who, const call::Resample& settings, const Tensor& x,
                const Shape& shape) {
  return record(who, resampled(who, settings, x.array(), shape), {x}, [=](Backward& b) {
    call::Resample back = settings;
    back.adjoint = !settings.adjoint;
    b.give(0, recorded(who, back, b.upstream(), b.shape(0)));
  });
}

}  // namespace

Dims in_three(Dims values, int64_t neutral) {
  while (values.size() < 3) values.insert(0, neutral);
  return values;
}

Array with_three_sizes(Array x) {
  while (x.rank() < 5) x = x.unsqueeze(1);
  return x;
}

Tensor fused_resample(const char* who, const Tensor& x, const Shape& shape,
                      call::Resample settings) {
  checked_count(who, shape);
  settings.kernel = in_three(settings.kernel, 1);
  settings.stride = in_three(settings.stride, 1);
  settings.padding = in_three(settings.padding, 0);
  if (exporter() != nullptr) return Tensor(run(who, settings, x.array().contiguous(), shape));
  for (const DType type : {x.dtype(), lane_of(x.dtype())}) {
    const call::Resample call = sketched(settings, x.array(), shape, type);
    if (is_small(call) && accepts(x.device(), call))
      return recorded(who, settings, x.to(type), shape).to(x.dtype());
  }
  return {};
}

}  // namespace reel::detail
