// The special functions behind the scalar operations, for the host compiler, nvcc and NVRTC. They
// choose between results rather than branch, so that the host's float32 vectorises.
#pragma once

#ifndef __CUDACC_RTC__
#include <reel/core/detail/scalar_math.hpp>
#endif

#ifdef __CUDACC__
#define REEL_UNROLLED
#else
#define REEL_UNROLLED _Pragma("GCC unroll 40")
#endif

namespace reel::scalar::math {

inline constexpr double pi = 3.141592653589793;

REEL_SHARED float copysign(float size, float sign) { return ::copysignf(size, sign); }
REEL_SHARED double copysign(double size, double sign) { return ::copysign(size, sign); }

template <class T>
REEL_SHARED T size_of_real(T x) {
  return copysign(x, T(1));
}

template <class T>
REEL_SHARED bool is_infinite(T x) {
  return size_of_real(x) * T(0.5) == size_of_real(x) && x != T(0);
}

/// c0 + c1 x + c2 x^2 + ...
template <class T, class... Rest>
REEL_SHARED T polynomial(T x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return T(first);
  } else {
    return T(first) + x * polynomial(x, rest...);
  }
}

REEL_SHARED double hypot(double a, double b) { return ::hypot(a, b); }
REEL_SHARED float hypot(float a, float b) {
#ifdef __CUDA_ARCH__
  return ::hypotf(a, b);
#else
  const float x = size_of_real(a), y = size_of_real(b), high = x > y ? x : y;
  const float scale = high > 0x1p50F ? 0x1p-70F : (high < 0x1p-50F ? 0x1p100F : 1.F);
  const float back = high > 0x1p50F ? 0x1p70F : (high < 0x1p-50F ? 0x1p-100F : 1.F);
  const float length = sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) * back;
  return ((x == __builtin_inff()) | (y == __builtin_inff())) ? __builtin_inff() : length;
#endif
}

#ifdef __CUDA_ARCH__

REEL_SHARED float lgamma(float x) { return ::lgammaf(x); }
REEL_SHARED double lgamma(double x) { return ::lgamma(x); }
REEL_SHARED float erfinv(float x) { return ::erfinvf(x); }
REEL_SHARED double erfinv(double x) { return ::erfinv(x); }

#else

REEL_SHARED double lgamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

// With |x| = n + t for a whole n, it is a fit of lgamma(2 + t) and the steps from there to n; from
// 8 on, Stirling's series.
REEL_SHARED float lgamma(float x) {
  const float a = size_of_real(x), n = rint(a), t = a - n;
  float steps = n == 0.F ? a * (1.F + a) : (n == 1.F ? a : 1.F);
  REEL_UNROLLED
  for (int k = 2; k < 8; ++k) steps *= static_cast<float>(k) < n ? static_cast<float>(k) + t : 1.F;
  const float logarithm = log(a > 8.F ? a : steps), r = 1.F / a;
  const float near =
      t * polynomial(t, 0.422784328, 0.322467029, -0.0673522353, 0.0205816217, -0.00738715427,
                     0.00287889736, -0.00117959431, 0.000570185599, -0.000266337593) +
      (n < 2.F ? -logarithm : logarithm);
  const float far =
      (a - 0.5F) * (logarithm - 1.F) + 0.418938533F + r * polynomial(r * r, 1. / 12, -1. / 360);
  const float positive = a > 8.F ? far : near;
  const float sine = t * polynomial(t * t, 1, -1.64493407, 0.811742425, -0.190751824, 0.0261478478,
                                    -0.00234608104);  // sin(pi t) / pi
  const float reflected = t == 0.F ? __builtin_inff() : -log(size_of_real(a * sine)) - positive;
  return ((x < -1e-10F) & (a < __builtin_inff())) ? reflected : positive;
}

// Fits of erfinv(x) / x, in w = -log(1 - x^2) and beyond 5 in its root.
REEL_SHARED float erfinv(float x) {
  const float w = -log((1.F - x) * (1.F + x));
  const float near =
      polynomial(w - 2.5F, 1.50140941, 0.24664028, -0.00417738827, -0.00125272525, 0.000218345886,
                 -4.97306974e-06, -3.46309298e-06, 4.68266961e-07, 2.32647999e-08, -8.94141383e-09);
  const float far = polynomial(sqrt(w) - 3.F, 2.83297682, 1.00167501, 0.00944564119, -0.00763816666,
                               0.00568388263, -0.00359274447, 0.00149342162, -6.66124251e-05,
                               -0.000316473801, 0.000123007616);
  return x * (w < 5.F ? near : far);
}

// Winitzki's estimate, and Halley's steps.
REEL_SHARED double erfinv(double x) {
  const double a = size_of_real(x), w = log((1 - a) * (1 + a)), middle = 4.33075 + w / 2;
  double y = sqrt(size_of_real(sqrt(middle * middle - w / 0.147) - middle));
  for (int step = 0; step < 4 && a < 1; ++step) {
    const double excess = (a < 0.5 ? erf(y) - a : (1 - a) - erfc(y)) * exp(y * y) * sqrt(pi) / 2;
    y -= excess / (1 + y * excess);
  }
  return copysign(y, x);
}

#endif

// Eight steps up, and the asymptotic series from there.
template <class T>
REEL_SHARED T digamma(T x) {
  const T a = x < T(0) ? T(1) - x : x, z = a + T(8), r = T(1) / z, t = x - rint(x);
  const auto two_steps = [](T from) { return T(1) / from + T(1) / (from + T(1)); };
  const T steps = two_steps(a + T(6)) + two_steps(a + T(4)) + two_steps(a + T(2)) + two_steps(a);
  const T series = polynomial(r * r, 1. / 12, -1. / 120, 1. / 252, -1. / 240, 1. / 132,
                              -691. / 32760, 1. / 12, -3617. / 8160);
  const T positive = log(z) - r * (T(0.5) + r * series) - steps;
  const T reflection = t == T(0) ? T(0) / t : T(pi) / tan(T(pi) * t);
  return x < T(0) ? positive - reflection : positive;
}

/// The modified Bessel function of order 0 or 1, by its series at 0 or at infinity.
template <int Order, class T>
REEL_SHARED T bessel_i(T x) {
  constexpr int near_terms = sizeof(T) == 4 ? 18 : 40, far_terms = sizeof(T) == 4 ? 8 : 20;
  const T a = size_of_real(x), r = T(1) / a;
  T near = 1, far = 1;
  REEL_UNROLLED
  for (int k = near_terms; k > 0; --k) near = T(1) + near * (a * a) * T(0.25 / (k * (k + Order)));
  REEL_UNROLLED
  for (int k = far_terms; k > 0; --k)
    far = T(1) + far * r * T(((2 * k - 1) * (2 * k - 1) - 4 * Order) / (8.0 * k));
  const T half = exp(a * T(0.5));  // so that it overflows no sooner than the result
  const T value = a < T(sizeof(T) == 4 ? 10 : 20) ? near * (Order == 0 ? T(1) : a * T(0.5))
                                                  : far * half * sqrt(r * T(0.5 / pi)) * half;
  return copysign(is_infinite(a) ? a : value, Order == 0 ? T(1) : x);
}

/// How a sample z of the gamma distribution moves with its shape, at a fixed quantile. It is the
/// derivative of the distribution's series, or for a large shape that of Wilson and Hilferty's
/// cube.
REEL_SHARED double gamma_slope(double z, double shape) {
  if (shape > 1000) {
    const double root = pow(z / shape, 1. / 3);
    return root * root * (1.5 - root / 2 + 1 / (6 * shape));
  }
  double term = 1, gap = log(z) - digamma(shape + 1), total = gap;
  for (int i = 1; term > 1e-17 && i < 4000; ++i) {
    const double k = shape + i;
    term *= z / k;
    gap -= 1 / k;
    total += term * gap;
  }
  return z > 0 ? -z / shape * total : z;
}

}  // namespace reel::scalar::math
