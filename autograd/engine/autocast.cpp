#include <reel/autograd/autocast.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/arrays/lowered.hpp>

namespace reel {
namespace {

thread_local constinit DType current = DType::float32;
thread_local constinit std::optional<Fp8> current_fp8;

}  // namespace

Autocast::Autocast(DType type, const std::optional<Fp8>& fp8)
    : outer_(current), outer_fp8_(current_fp8) {
  if (lane_of(type) != DType::float32)
    fail("Autocast: the type is ", type, ", not bfloat16, float16 or float32");
  if (fp8 && type == DType::float32) fail("Autocast: FP8 goes with bfloat16 or float16");
  current = type;
  current_fp8 = fp8;
}

Autocast::~Autocast() {
  current = outer_;
  current_fp8 = outer_fp8_;
}

DType Autocast::type() { return current; }
const std::optional<Fp8>& Autocast::fp8() { return current_fp8; }

Tensor Autocast::lowered(const Tensor& x) {
  if (current == DType::float32 || !x.defined() || lane_of(x.dtype()) != DType::float32 ||
      x.dtype() == current)
    return x;
  return record("to", reel::lowered(x.array(), current), {x},
                [](Backward& b) { b.give(0, std::move(b.upstream())); });
}

Tensor Autocast::raised(Tensor x) {
  if (current == DType::float32 || !is_floating(x.dtype()) || size_of(x.dtype()) > 2) return x;
  return x.to(DType::float32);
}

}  // namespace reel
