// Every element-wise operation, defined once. The CPU backend vectorises these definitions, nvcc
// builds them into the GPU's interpreter, and NVRTC into its generated kernels.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>  // NOLINT(modernize-deprecated-headers): CUDA has the global names only.

#include <reel/core/element.hpp>
#endif

namespace reel {

// X(name, arguments, domain, value). The arguments `a` and `b` have the same type, T.
#define REEL_SCALARS(X)                                   \
  X(neg, 1, any, -a)                                      \
  X(abs, 1, any, a <= T(0) ? T(0) - a : a)                \
  X(relu, 1, any, a <= T(0) ? T(0) : a)                   \
  X(exp, 1, real, math::exp(a))                           \
  X(log, 1, real, math::log(a))                           \
  X(sqrt, 1, real, math::sqrt(a))                         \
  X(sin, 1, real, math::sin(a))                           \
  X(cos, 1, real, math::cos(a))                           \
  X(tanh, 1, real, math::tanh(a))                         \
  X(sigmoid, 1, real, T(1) / (T(1) + math::exp(-a)))      \
  X(silu, 1, real, a / (T(1) + math::exp(-a)))            \
  X(add, 2, any, a + b)                                   \
  X(sub, 2, any, a - b)                                   \
  X(mul, 2, any, (a * b))                                 \
  X(div, 2, real, a / b)                                  \
  X(pow, 2, real, math::pow(a, b))                        \
  X(maximum, 2, any, ((a > b) | math::is_nan(a)) ? a : b) \
  X(minimum, 2, any, ((a < b) | math::is_nan(a)) ? a : b) \
  X(logaddexp, 2, real, math::logaddexp(a, b))            \
  X(equal, 2, comparison, a == b)                         \
  X(not_equal, 2, comparison, a != b)                     \
  X(less, 2, comparison, a < b)                           \
  X(less_equal, 2, comparison, a <= b)                    \
  X(logical_not, 1, logical, a ^ 1)                       \
  X(logical_and, 2, logical, (a & b))                     \
  X(logical_or, 2, logical, a | b)                        \
  X(logical_xor, 2, logical, a ^ b)

enum class Scalar : unsigned char {
#define REEL_ENUMERATOR(name, arguments, domain, value) name,
  REEL_SCALARS(REEL_ENUMERATOR)
#undef REEL_ENUMERATOR
  // The steps of a program that are not arithmetic.
  load,      // an input's element
  constant,  // a number
  position,  // the element's row-major index
  cast,
  where,
};

namespace scalar {

enum class Domain : unsigned char {
  any,         // any type, which is also the result's
  real,        // floats; other types are cast to float32 first
  comparison,  // any type, with a boolean result
  logical,     // booleans; other types are cast first
};

template <class T>
inline constexpr bool is_real = T(0.5) != T(0);
template <class T>
inline constexpr bool is_bit = sizeof(T) == 1;

template <Domain domain, class T>
inline constexpr bool defined_for =
    domain == Domain::real ? is_real<T> : domain != Domain::logical || is_bit<T>;

template <Domain domain, class T>
struct Result {
  using Type = T;
};
template <class T>
struct Result<Domain::comparison, T> {
  using Type = Bit;
};

namespace math {

template <class T>
REEL_SHARED bool is_nan(T x) {
  if constexpr (is_real<T>) return x != x;  // NOLINT(misc-redundant-expression)
  return false;
}

#define REEL_FROM_LIBM(name)                               \
  REEL_SHARED float name(float x) { return ::name##f(x); } \
  REEL_SHARED double name(double x) { return ::name(x); }
REEL_FROM_LIBM(log)
REEL_FROM_LIBM(log1p)
REEL_FROM_LIBM(sqrt)
REEL_FROM_LIBM(sin)
REEL_FROM_LIBM(cos)
REEL_FROM_LIBM(tanh)
#undef REEL_FROM_LIBM

REEL_SHARED float pow(float x, float y) { return ::powf(x, y); }
REEL_SHARED double pow(double x, double y) { return ::pow(x, y); }
REEL_SHARED double exp(double x) { return ::exp(x); }

/// e^r for |r| <= ln(2) / 2, by its series. The first term left out is under 6e-9.
REEL_SHARED float exp_near_zero(float r) {
  const float tail = 1.F / 24 + r * (1.F / 120 + r * (1.F / 720 + r * (1.F / 5040)));
  return 1.F + r * (1.F + r * (1.F / 2 + r * (1.F / 6 + r * tail)));
}

REEL_SHARED float exp(float x) {
#ifdef __CUDA_ARCH__
  return ::expf(x);
#else
  // Unlike libm's, this one vectorises. x = n ln(2) + r; adding 1.5 * 2^23 rounds to an integer,
  // and 2^n is applied in two halves so that subnormal and infinite results come out right.
  const float shifted = x * 1.44269504F + 0x1.8p23F;
  const float n = shifted - 0x1.8p23F;
  const float r = (x - n * 0x1.62e4p-1F) - n * 0x1.7f7d1cp-20F;
  const auto whole = static_cast<int>(bits_as<unsigned>(shifted) - 0x4b400000U);
  const auto first = bits_as<float>(static_cast<unsigned>((whole >> 1) + 127) << 23);
  const auto second = bits_as<float>(static_cast<unsigned>(whole - (whole >> 1) + 127) << 23);
  const float value = exp_near_zero(r) * first * second;
  return x < -104.F ? 0.F : (x > 89.F ? __builtin_inff() : value);
#endif
}

template <class T>
REEL_SHARED T logaddexp(T a, T b) {
  const T high = a > b ? a : b;
  const T low = a > b ? b : a;
  return high + log1p(exp(a == b ? T(0) : low - high));  // equal infinities have no difference
}

}  // namespace math

/// A cast between arithmetic types. A float outside an integer type's range saturates, and NaN
/// gives 0, where C++ leaves both undefined.
template <class To, class From>
REEL_SHARED To convert(From x) {
  if constexpr (is_bit<To>) {
    return x != From(0);
  } else if constexpr (is_real<From> && !is_real<To>) {
    constexpr bool sign = To(-1) < To(0);
    constexpr auto most = static_cast<To>(~0ULL >> (64 - 8 * sizeof(To) + sign));
    constexpr To least = sign ? -most - 1 : 0;
    if (x >= static_cast<From>(most)) return most;
    if (x <= static_cast<From>(least)) return least;
    return math::is_nan(x) ? To(0) : static_cast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

#define REEL_DEFINE(name, arguments, domain, value)                                      \
  template <class T>                                                                     \
  REEL_SHARED typename Result<Domain::domain, T>::Type name(T a, [[maybe_unused]] T b) { \
    using Out = typename Result<Domain::domain, T>::Type;                                \
    if constexpr (is_bit<T> && Domain::domain == Domain::any) {                          \
      return convert<Bit, int>(value);                                                   \
    } else {                                                                             \
      return static_cast<Out>(value);                                                    \
    }                                                                                    \
  }
REEL_SCALARS(REEL_DEFINE)
#undef REEL_DEFINE

}  // namespace scalar
}  // namespace reel
