// A GPU's functions for 16-bit types. Their errors, about 1e-6, are far below those types'
// rounding, and the exact ones have so many instructions that they would bound an activation. nvcc
// and NVRTC compile them.
#pragma once

#include <reel/core/detail/scalar.hpp>

namespace reel::cuda {

REEL_SHARED constexpr bool has_narrow_form(Scalar op, DType type) {
  return (type == DType::float16 || type == DType::bfloat16) &&
         (op == Scalar::sigmoid || op == Scalar::silu || op == Scalar::exp || op == Scalar::erf);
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

/// Formula 7.1.26 of Abramowitz and Stegun. Near 0 it would lose digits, and erf is straight.
__device__ __forceinline__ float narrow_erf(float x) {
  const float t = reciprocal(fmaf(0.3275911F, fabsf(x), 1));
  const float high = fmaf(t, fmaf(t, 1.061405429F, -1.453152027F), 1.421413741F);
  const float series = t * fmaf(t, fmaf(t, high, -0.284496736F), 0.254829592F);
  const float size = fmaf(-series, power_of_2(x * x * -log2_e), 1);
  return fabsf(x) < 0.009F ? 1.12837917F * x : copysignf(size, x);
}

__device__ __forceinline__ float narrow(Scalar op, float x) {
  if (op == Scalar::erf) return narrow_erf(x);
  if (op == Scalar::exp) return __expf(x);
  const float sigmoid = reciprocal(1 + power_of_2(x * -log2_e));
  return op == Scalar::silu ? sigmoid * x : sigmoid;
}

#endif

}  // namespace reel::cuda
