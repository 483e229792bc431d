// Rounding to formats that are narrower than a lane, for the host compiler, nvcc and NVRTC.
#pragma once

#ifndef __CUDACC_RTC__
#include <reel/core/detail/element.hpp>
#endif

namespace reel::scalar::math {

/// The byte of the nearest FP8 number, with 3 (E4M3) or 2 (E5M2) bits of fraction. What is too
/// large becomes the largest finite one.
template <int fraction>
REEL_SHARED int fp8_code(float x) {
  constexpr int dropped = 23 - fraction, bias = fraction == 3 ? 7 : 15;
  constexpr int most = fraction == 3 ? 0x7e : 0x7b;
  const int size = bits_as<int>(x) & 0x7fffffff;
  // The last place of this number is the least that FP8 holds.
  constexpr int coarse = (128 - bias + dropped) << 23;
  const int tiny = bits_as<int>(bits_as<float>(size) + bits_as<float>(coarse)) - coarse;
  const int normal =
      (size - ((127 - bias) << 23) + (1 << (dropped - 1)) - 1 + (size >> dropped & 1)) >> dropped;
  const int code = size < (128 - bias) << 23 ? tiny : (normal < most ? normal : most);
  return size > 0x7f800000 ? 0x7f : code | (bits_as<int>(x) >> 24 & 0x80);
}

/// Two such bytes.
template <int fraction>
REEL_SHARED int fp8_codes(float low, float high) {
#if __CUDA_ARCH__ >= 890
  unsigned short both;
  if constexpr (fraction == 3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(both) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(both) : "f"(high), "f"(low));
  }
  return both;
#else
  return fp8_code<fraction>(low) | fp8_code<fraction>(high) << 8;
#endif
}

/// One of the two nearest bfloat16 numbers, chosen by a hash of `key`.
/// Over many keys their mean is x.
REEL_SHARED float dither(float x, float key) {
  unsigned hash = bits_as<unsigned>(key) * 0x9e3779b1U;
  hash = (hash ^ hash >> 15) * 0x85ebca6bU;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
  const auto bits = bits_as<unsigned>(x);
  const unsigned moved = (bits + (hash >> 16)) & 0xffff0000;
  return (bits & 0x7fffffff) < 0x7f7f0000 ? bits_as<float>(moved) : x;
}

}  // namespace reel::scalar::math
