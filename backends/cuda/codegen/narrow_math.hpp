// A GPU's functions for 16-bit types. Their errors, about 1e-6, are far below those types'
// rounding, and the exact ones have so many instructions that they would bound an activation. nvcc
// and NVRTC compile them.
#pragma once

#include <reel/core/detail/scalar.hpp>

namespace reel::cuda {

REEL_SHARED constexpr bool has_narrow_form(Scalar op, DType type) {
  return (type == DType::float16 || type == DType::bfloat16) &&
         (op == Scalar::sigmoid || op == Scalar::silu || op == Scalar::exp ||
          op == Scalar::normal_cdf || op == Scalar::normal_pdf);
}

#ifdef __CUDACC__

__device__ __forceinline__ float power_of_2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ __forceinline__ float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

inline constexpr float log2_e = 1.44269504F;

/// The polynomial is a weighted minimax fit of log2 of the tail beyond |x|, and keeps falling.
__device__ __forceinline__ float narrow_normal_cdf(float x) {
  const float a = fabsf(x);
  const float high = fmaf(a, fmaf(a, -0.00047342211F, 0.00716857712F), -0.0521994514F);
  const float tail = power_of_2(fmaf(a, fmaf(a, fmaf(a, high, -0.459465441F), -1.15105598F), -1));
  return x < 0 ? tail : 1 - tail;
}

__device__ __forceinline__ float narrow(Scalar op, float x) {
  if (op == Scalar::normal_cdf) return narrow_normal_cdf(x);
  if (op == Scalar::normal_pdf) return power_of_2(fmaf(x * x, -log2_e / 2, -1.32574806F));
  if (op == Scalar::exp) return __expf(x);
  const float sigmoid = reciprocal(1 + power_of_2(x * -log2_e));
  return op == Scalar::silu ? sigmoid * x : sigmoid;
}

#endif

}  // namespace reel::cuda
