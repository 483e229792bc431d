// Matrix products in float32 by oneDNN's sgemm, which needs no primitive for each new shape.
#include <dnnl.h>

#include <algorithm>
#include <reel/backends/cpu/backend.hpp>
#include <reel/backends/cpu/parallel.hpp>
#include <reel/backends/shared/support.hpp>

namespace reel::cpu {
namespace {

void multiply_one(const call::Matmul& call, int64_t index) {
  const int64_t m = call.out.size(1);
  const int64_t n = call.out.size(2);
  float* out = call.out.data<float>() + index * m * n;
  const float* bias = call.bias.data<float>();
  const float* addend = call.addend.defined() ? call.addend.data<float>() + index * m * n : nullptr;
  if (bias != nullptr || (addend != nullptr && addend != out)) {
    parallel_for(m, n, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * n; at < end * n; at += n) {
        if (addend != nullptr && bias != nullptr) {
          std::transform(bias, bias + n, addend + at, out + at, std::plus());
        } else {
          std::copy_n(bias != nullptr ? bias : addend + at, n, out + at);
        }
      }
    });
  }
  const dnnl_status_t status =
      dnnl_sgemm(call.a_form.transposed ? 'T' : 'N', call.b_form.transposed ? 'T' : 'N', m, n,
                 call.a.size(2), 1, call.a.data<float>() + index * call.a.stride(0),
                 call.a_form.leading, call.b.data<float>() + index * call.b.stride(0),
                 call.b_form.leading, bias != nullptr || addend != nullptr ? 1 : 0, out, n);
  if (status != dnnl_success) fail("matmul: oneDNN failed with status ", static_cast<int>(status));
}

void multiply(const call::Matmul& call) {
  if (call.a.dtype() == DType::bfloat16) return multiply_bfloat16(call);
  if (!is_float32(call.a)) return multiply_float64(call);
  const int64_t batch = call.out.size(0);
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) multiply_one(call, i);
  };
  // Inside a parallel region oneDNN uses one thread, which suits many small products.
  if (batch < int64_t{4} * num_threads()) return run(0, batch);
  parallel_for(batch, call.out.numel() / batch * call.a.size(2) / 16, run);
}

bool is_supported(const call::Matmul& call) {
  if (call.a.dtype() == DType::bfloat16) return can_multiply_bfloat16(call);
  return !call.relu &&
         (is_float32(call.a) || (call.a.dtype() == DType::float64 && !call.addend.defined()));
}

int64_t workspace_bytes(const call::Matmul& call) {
  return call.a.dtype() == DType::bfloat16 ? bfloat16_workspace(call) : 0;
}

}  // namespace

void install_matmul(Table& table) {
  table.entry<call::Matmul>() = {multiply, is_supported, workspace_bytes};
}

}  // namespace reel::cpu
