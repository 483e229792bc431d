// The functions behind the scalar operations. The host compiler, nvcc and NVRTC all compile this
// file. On the host, the float32 functions that models use most are ours, since libm's do not
// vectorise; each is within four units in the last place.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>  // NOLINT(modernize-deprecated-headers): CUDA has the global names only.

#include <reel/core/detail/element.hpp>
#endif

namespace reel::scalar {

template <class T>
inline constexpr bool is_real = T(0.5) != T(0);
template <class T>
inline constexpr bool is_signed = T(-1) < T(0);
template <class T>
inline constexpr bool is_bit = sizeof(T) == 1;

namespace math {

template <class T>
REEL_SHARED bool is_nan(T x) {
  if constexpr (is_real<T>) return x != x;  // NOLINT(misc-redundant-expression)
  return false;
}

template <class T>
REEL_SHARED bool is_negative(T x) {
  if constexpr (is_signed<T>) return x < T(0);
  return false;
}

template <class T>
REEL_SHARED T abs(T x) {
  if constexpr (is_real<T>) return ::fabs(x);
  return is_negative(x) ? T(0) - x : x;
}

// clang-format off
#define REEL_FLOAT64_FROM_LIBM(name) REEL_SHARED double name(double x) { return ::name(x); }
#define REEL_FLOAT32_FROM_LIBM(name) REEL_SHARED float name(float x) { return ::name##f(x); }
#define REEL_ALWAYS_LIBM(X) \
  X(sqrt) X(erfc) X(floor) X(ceil) X(rint) X(trunc) \
  X(asin) X(acos) X(atan) X(sinh) X(cosh) X(asinh) X(acosh) X(atanh)
#define REEL_OURS_ON_HOST(X) \
  X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p) X(tanh) X(erf) X(sin) X(cos) X(tan)
REEL_ALWAYS_LIBM(REEL_FLOAT64_FROM_LIBM)
REEL_ALWAYS_LIBM(REEL_FLOAT32_FROM_LIBM)
REEL_OURS_ON_HOST(REEL_FLOAT64_FROM_LIBM)
// clang-format on

/// e^r - 1 for |r| <= ln(2) / 2, by its series. The first term left out is under 6e-9.
REEL_SHARED float expm1_near_zero(float r) {
  const float tail = 1.F / 24 + r * (1.F / 120 + r * (1.F / 720 + r * (1.F / 5040)));
  return r * (1.F + r * (1.F / 2 + r * (1.F / 6 + r * tail)));
}

REEL_SHARED float exp_near_zero(float r) { return 1.F + expm1_near_zero(r); }

#ifdef __CUDA_ARCH__

REEL_OURS_ON_HOST(REEL_FLOAT32_FROM_LIBM)

#else

// ln(2) in two parts, of which the first times an exponent is exact.
inline constexpr float ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;

// Adding this rounds a float to an integer, which is then in the sum's low bits.
inline constexpr float rounder = 0x1.8p23F;

/// x 2^n, given n + `rounder`. Two factors make subnormal and infinite results come out right.
REEL_SHARED float scaled(float x, float shifted) {
  const auto whole = static_cast<int>(bits_as<unsigned>(shifted) - bits_as<unsigned>(rounder));
  const auto first = bits_as<float>(static_cast<unsigned>((whole >> 1) + 127) << 23);
  const auto second = bits_as<float>(static_cast<unsigned>(whole - (whole >> 1) + 127) << 23);
  return x * first * second;
}

REEL_SHARED float exp(float x) {
  // x = n ln(2) + r
  const float shifted = x * 1.44269504F + rounder;
  const float n = shifted - rounder;
  const float value = scaled(exp_near_zero((x - n * ln2_high) - n * ln2_low), shifted);
  return x < -104.F ? 0.F : (x > 89.F ? __builtin_inff() : value);
}

REEL_SHARED float exp2(float x) {
  const float shifted = x + rounder;
  const float value = scaled(exp_near_zero((x - (shifted - rounder)) * 0.693147181F), shifted);
  return x < -151.F ? 0.F : (x > 129.F ? __builtin_inff() : value);
}

REEL_SHARED float expm1(float x) {
  const float near = expm1_near_zero(x);
  const float far = exp(x) - 1.F;
  return __builtin_fabsf(x) < 0.346F ? near : far;
}

/// ln(x) = n ln(2) + rest. For x that is not positive and finite, `rest` is -inf, inf or NaN.
struct Logarithm {
  float n, rest;

  REEL_SHARED explicit Logarithm(float x) {
    // x = 2^n (1 + f), with 1 + f from sqrt(1/2) to sqrt(2), where the polynomial is a minimax fit.
    const bool tiny = x < 0x1p-126F;
    const auto word = bits_as<unsigned>(tiny ? x * 0x1p23F : x);
    const int whole = static_cast<int>(word - 0x3f3504f3U) >> 23;
    const float f = bits_as<float>(word - (static_cast<unsigned>(whole) << 23)) - 1.F;
    const float z = f * f;
    const float high = 0.142017409F - f * 0.131602213F + z * (0.12761724F - f * 0.0763458312F);
    const float low = 0.333333313F - f * 0.250008225F + z * (0.200012267F - f * 0.166233525F);
    const float value = f + z * (f * (low + z * z * high) - 0.5F);
    const float special = x == 0.F ? -__builtin_inff() : (x < 0.F ? __builtin_nanf("") : x);
    n = static_cast<float>(tiny ? whole - 23 : whole);
    rest = bits_as<unsigned>(x) - 1U < 0x7f7fffffU ? value : special;
  }
};

REEL_SHARED float log(float x) {
  const Logarithm parts(x);
  return parts.n * ln2_high + (parts.rest + parts.n * ln2_low);
}

REEL_SHARED float log2(float x) {
  const Logarithm parts(x);
  return parts.n + parts.rest * 1.44269504F;
}

REEL_SHARED float log10(float x) {
  const Logarithm parts(x);
  return static_cast<float>(parts.n * 0.3010299956639812 + parts.rest * 0.4342944819032518);
}

REEL_SHARED float log1p(float x) {
  const float sum = 1.F + x;
  const float lost = (x - (sum - 1.F)) / sum;  // by rounding the sum; NaN at -1 and infinity
  return log(sum) + (is_nan(lost) ? 0.F : lost);
}

REEL_SHARED float tanh(float x) {
  // With -2 |x| = n ln(2) + r, e is exp(-2 |x|) - 1. From 10 on, the result rounds to 1.
  const float size = __builtin_fabsf(x);
  const float twice = -2.F * (size > 10.F ? 10.F : size);
  const float shifted = twice * 1.44269504F + rounder;
  const float n = shifted - rounder;
  const auto power = bits_as<float>((bits_as<unsigned>(shifted) + 127U) << 23);
  const float e = power * expm1_near_zero((twice - n * ln2_high) - n * ln2_low) + (power - 1.F);
  return __builtin_copysignf(e / (e + 2.F), x);
}

/// |x| / (2 pi) less the nearest integer. The factor is in pieces of 27 bits, whose products with a
/// float are exact, so even the largest x needs no branch.
REEL_SHARED double turns_of(float x) {
  const double size = __builtin_fabsf(x);
  // Unlike `rint`, this vectorises everywhere. From 2^51 on it may leave a whole turn for the next.
  const auto fraction = [](double turns) { return turns - ((turns + 0x1.8p52) - 0x1.8p52); };
  double turns = fraction(size * 0x1.45f306cp-3);
  turns = fraction(turns + size * 0x1.c9c8828p-31);
  turns = fraction(turns + size * 0x1.29fc27p-58);
  turns = fraction(turns + size * 0x1.5f47d4cp-84);
  turns = fraction(turns + size * 0x1.3770368p-112);
  return turns + size * 0x1.6295993c43904p-138;
}

/// sin(2 pi t) for |t| <= 1/4, by a minimax fit.
REEL_SHARED double sin_of_turns(double t) {
  const double z = t * t;
  const double tail = 81.6022308461 + z * (-76.5749808093 + z * 39.7108170498);
  return t * (6.28318527378 + z * (-41.341677474 + z * tail));
}

/// Without rounding to float32.
REEL_SHARED double wide_sin(float x) {
  const double t = turns_of(x);
  const double folded = __builtin_fabs(t) > 0.25 ? __builtin_copysign(0.5, t) - t : t;
  return sin_of_turns(folded) * __builtin_copysignf(1.F, x);
}

REEL_SHARED double wide_cos(float x) { return sin_of_turns(0.25 - __builtin_fabs(turns_of(x))); }

REEL_SHARED float sin(float x) { return static_cast<float>(wide_sin(x)); }
REEL_SHARED float cos(float x) { return static_cast<float>(wide_cos(x)); }
REEL_SHARED float tan(float x) { return static_cast<float>(wide_sin(x) / wide_cos(x)); }

REEL_SHARED float erf(float x) {
  // Minimax fits: of erf(x) / x - 1 in x^2 up to 1, and of ln(erfc(x)) in x - 1 from there to 4.
  const float u = x * x;
  const float rest = 0.00518953534F + u * (-0.000802084128F + u * 7.88911953e-05F);
  const float near =
      0.128379166F + u * (-0.376126271F + u * (0.112836002F + u * (-0.0268544446F + u * rest)));
  const float t = (u > 16.F ? 4.F : __builtin_fabsf(x)) - 1.F;
  const float tail = 0.00989089588F + t * (-0.00182616638F + t * 0.000185574895F);
  const float far =
      -1.84960552F + t * (-2.63896682F + t * (-0.843118336F + t * (-0.0415006904F + t * tail)));
  const float outer = __builtin_copysignf(1.F - exp(far), x);
  return u < 1.F ? x + x * near : outer;
}

#endif
#undef REEL_FLOAT64_FROM_LIBM
#undef REEL_FLOAT32_FROM_LIBM
#undef REEL_ALWAYS_LIBM
#undef REEL_OURS_ON_HOST

REEL_SHARED float atan2(float y, float x) { return ::atan2f(y, x); }
REEL_SHARED double atan2(double y, double x) { return ::atan2(y, x); }
REEL_SHARED float pow(float x, float y) { return ::powf(x, y); }
REEL_SHARED double pow(double x, double y) { return ::pow(x, y); }
REEL_SHARED float fmod(float a, float b) { return ::fmodf(a, b); }
REEL_SHARED double fmod(double a, double b) { return ::fmod(a, b); }

template <class T>
REEL_SHARED T logaddexp(T a, T b) {
  const T high = a > b ? a : b;
  const T low = a > b ? b : a;
  return high + log1p(exp(a == b ? T(0) : low - high));  // equal infinities have no difference
}

/// For integers. It wraps, and a negative power is truncated towards 0.
template <class T>
REEL_SHARED T pow(T base, T exponent) {
  if (is_negative(exponent)) {
    return base == T(1) || base == T(-1) ? (exponent % 2 == 0 ? T(1) : base) : T(0);
  }
  unsigned long long result = 1;
  for (auto factor = static_cast<unsigned long long>(base); exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) result *= factor;
    factor *= factor;
  }
  return static_cast<T>(result);
}

// Integer division never traps: a divisor of 0 gives 0, and the lowest value over -1 wraps.

template <class T>
REEL_SHARED T fmod(T a, T b) {
  return b == T(0) || (is_signed<T> && b == T(-1)) ? T(0) : a % b;
}

/// Whether the truncated quotient, with this remainder, is above the true one.
template <class T>
REEL_SHARED bool rounded_up(T rest, T divisor) {
  return rest != T(0) && is_negative(rest) != is_negative(divisor);
}

template <class T>
REEL_SHARED T remainder(T a, T b) {
  const T rest = fmod(a, b);
  return rounded_up(rest, b) ? rest + b : rest;
}

template <class T>
REEL_SHARED T floor_divide(T a, T b) {
  const T rest = fmod(a, b);
  const T excess = rounded_up(rest, b) ? T(1) : T(0);
  if constexpr (is_real<T>) {
    return b == T(0) ? a / b : rint((a - rest) / b) - excess;
  } else {
    if (is_signed<T> && b == T(-1)) return static_cast<T>(0 - static_cast<unsigned long long>(a));
    return b == T(0) ? T(0) : a / b - excess;
  }
}

/// A count that is negative, or not below the width, shifts every bit out.
template <class T>
REEL_SHARED bool shifts_out(T count) {
  return static_cast<unsigned long long>(count) >= 8 * sizeof(T);
}

template <class T>
REEL_SHARED T shift_left(T a, T count) {
  return shifts_out(count) ? T(0) : static_cast<T>(static_cast<unsigned long long>(a) << count);
}

template <class T>
REEL_SHARED T shift_right(T a, T count) {
  return shifts_out(count) ? (is_negative(a) ? T(-1) : T(0)) : a >> count;
}

}  // namespace math
}  // namespace reel::scalar
