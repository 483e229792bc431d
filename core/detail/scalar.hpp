// Every element-wise operation, defined once. The CPU backend vectorises these definitions, nvcc
// builds them into the GPU's interpreter, and NVRTC into its generated kernels.
#pragma once

#include <reel/core/detail/element.hpp>
#include <reel/core/detail/scalar_math.hpp>
#include <reel/core/detail/scalar_rounding.hpp>
#include <reel/core/detail/scalar_special.hpp>

namespace reel {

// X(name, arguments, domain, value). The arguments `a` and `b` have the same type, T. The logical
// and the bitwise operations are listed in the same order.
#define REEL_SCALARS(X)                                                          \
  X(neg, 1, number, -a)                                                          \
  X(abs, 1, any, math::abs(a))                                                   \
  X(sign, 1, any, a > T(0) ? T(1) : (math::is_negative(a) ? T(-1) : a))          \
  X(relu, 1, any, a <= T(0) ? T(0) : a)                                          \
  X(floor, 1, real, math::floor(a))                                              \
  X(ceil, 1, real, math::ceil(a))                                                \
  X(round, 1, real, math::rint(a))                                               \
  X(trunc, 1, real, math::trunc(a))                                              \
  X(e4m3_code, 1, real, math::fp8_code<3>(static_cast<float>(a)))                \
  X(e5m2_code, 1, real, math::fp8_code<2>(static_cast<float>(a)))                \
  X(exp, 1, real, math::exp(a))                                                  \
  X(exp2, 1, real, math::exp2(a))                                                \
  X(expm1, 1, real, math::expm1(a))                                              \
  X(log, 1, real, math::log(a))                                                  \
  X(log2, 1, real, math::log2(a))                                                \
  X(log10, 1, real, math::log10(a))                                              \
  X(log1p, 1, real, math::log1p(a))                                              \
  X(sqrt, 1, real, math::sqrt(a))                                                \
  X(rsqrt, 1, real, T(1) / math::sqrt(a))                                        \
  X(sin, 1, real, math::sin(a))                                                  \
  X(cos, 1, real, math::cos(a))                                                  \
  X(tan, 1, real, math::tan(a))                                                  \
  X(asin, 1, real, math::asin(a))                                                \
  X(acos, 1, real, math::acos(a))                                                \
  X(atan, 1, real, math::atan(a))                                                \
  X(sinh, 1, real, math::sinh(a))                                                \
  X(cosh, 1, real, math::cosh(a))                                                \
  X(tanh, 1, real, math::tanh(a))                                                \
  X(asinh, 1, real, math::asinh(a))                                              \
  X(acosh, 1, real, math::acosh(a))                                              \
  X(atanh, 1, real, math::atanh(a))                                              \
  X(erf, 1, real, math::erf(a))                                                  \
  X(erfc, 1, real, math::erfc(a))                                                \
  X(erfinv, 1, real, math::erfinv(a))                                            \
  X(lgamma, 1, real, math::lgamma(a))                                            \
  X(digamma, 1, real, math::digamma(a))                                          \
  X(i0, 1, real, math::bessel_i<0>(a))                                           \
  X(i1, 1, real, math::bessel_i<1>(a))                                           \
  X(normal_cdf, 1, real, T(0.5) + T(0.5) * math::erf(a * T(0.7071067811865476))) \
  X(normal_pdf, 1, real, math::exp(T(-0.5) * a * a) * T(0.3989422804014327))     \
  X(sigmoid, 1, real, T(1) / (T(1) + math::exp(-a)))                             \
  X(silu, 1, real, a / (T(1) + math::exp(-a)))                                   \
  X(add, 2, any, a + b)                                                          \
  X(sub, 2, number, a - b)                                                       \
  X(mul, 2, any, (a * b))                                                        \
  X(div, 2, real, a / b)                                                         \
  X(mul_or_zero, 2, real, a == T(0) ? a : a * b)                                 \
  X(div_or_zero, 2, real, a == T(0) ? a : a / b)                                 \
  X(floor_divide, 2, number, math::floor_divide(a, b))                           \
  X(remainder, 2, number, math::remainder(a, b))                                 \
  X(fmod, 2, number, math::fmod(a, b))                                           \
  X(pow, 2, number, math::pow(a, b))                                             \
  X(atan2, 2, real, math::atan2(a, b))                                           \
  X(hypot, 2, real, math::hypot(a, b))                                           \
  X(copysign, 2, real, math::copysign(a, b))                                     \
  X(gamma_slope, 2, real, math::gamma_slope(a, b))                               \
  X(dither, 2, real, math::dither(static_cast<float>(a), static_cast<float>(b))) \
  X(maximum, 2, any, ((a > b) | math::is_nan(a)) ? a : b)                        \
  X(minimum, 2, any, ((a < b) | math::is_nan(a)) ? a : b)                        \
  X(logaddexp, 2, real, math::logaddexp(a, b))                                   \
  X(isnan, 1, comparison, math::is_nan(a))                                       \
  X(equal, 2, comparison, a == b)                                                \
  X(not_equal, 2, comparison, a != b)                                            \
  X(less, 2, comparison, a < b)                                                  \
  X(less_equal, 2, comparison, a <= b)                                           \
  X(logical_not, 1, logical, a ^ 1)                                              \
  X(logical_and, 2, logical, (a & b))                                            \
  X(logical_or, 2, logical, a | b)                                               \
  X(logical_xor, 2, logical, a ^ b)                                              \
  X(bitwise_not, 1, integer, ~a)                                                 \
  X(bitwise_and, 2, integer, (a & b))                                            \
  X(bitwise_or, 2, integer, a | b)                                               \
  X(bitwise_xor, 2, integer, a ^ b)                                              \
  X(shift_left, 2, integer, math::shift_left(a, b))                              \
  X(shift_right, 2, integer, math::shift_right(a, b))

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
  row_total,  // float32: `a` combined along the last axis by the operation `c`
  gather,     // the element of input `a` that lies `b` (int64) elements on from this one's
  uniform,    // float32: the element of the random array with the seed `a` and the draw `b`
};

namespace scalar {

enum class Domain : unsigned char {
  any,         // any type, which is also the result's
  number,      // likewise, but booleans are refused
  integer,     // likewise, but floats are refused too
  real,        // floats; other types are cast to float32 first
  comparison,  // any type, with a boolean result
  logical,     // booleans; other types are cast first
};

/// Whether an operation of that domain computes in a type that is floating, or boolean, or neither.
REEL_SHARED constexpr bool computes_in(Domain domain, bool floating, bool boolean) {
  if (domain == Domain::number) return !boolean;
  if (domain == Domain::integer) return !boolean && !floating;
  if (domain == Domain::real) return floating;
  return domain != Domain::logical || boolean;
}

template <Domain domain, class T>
inline constexpr bool defined_for = computes_in(domain, is_real<T>, is_bit<T>);

template <Domain domain, class T>
struct Result {
  using Type = T;
};
template <class T>
struct Result<Domain::comparison, T> {
  using Type = Bit;
};

/// A cast between arithmetic types. A float outside an integer type's range saturates, and NaN
/// gives 0, where C++ leaves both undefined.
template <class To, class From>
REEL_SHARED To convert(From x) {
  if constexpr (is_bit<To>) {
    return x != From(0);
  } else if constexpr (is_real<From> && !is_real<To>) {
    constexpr auto most = static_cast<To>(~0ULL >> (64 - 8 * sizeof(To) + is_signed<To>));
    constexpr To least = is_signed<To> ? -most - 1 : 0;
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
