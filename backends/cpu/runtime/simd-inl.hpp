// SIMD helpers. A kernel file includes this after <hwy/foreach_target.h>, once for each target.
#if defined(REEL_CPU_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_SIMD_INL
#undef REEL_CPU_SIMD_INL
#else
#define REEL_CPU_SIMD_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <limits>

// Promises that no iteration of the next loop reads what another writes.
#ifdef __clang__
#define REEL_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define REEL_INDEPENDENT _Pragma("GCC ivdep")
#endif

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr auto width = static_cast<int64_t>(hn::MaxLanes(Floats()));

HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }

/// At most `count` elements, and zeros after them.
HWY_INLINE Vector load_first(const float* from, int64_t count) {
  if (count >= width) return load(from);
  float some[width] = {};
  std::copy_n(from, count, some);
  return load(some);
}

HWY_INLINE void store_first(Vector value, float* to, int64_t count) {
  if (count >= width) return store(value, to);
  float all[width];
  store(value, all);
  std::copy_n(all, count, to);
}

// The sums are in an order that depends on the count alone, not on the alignment.

HWY_INLINE float sum_of(const float* x, int64_t count) {
  Vector even = hn::Zero(Floats());
  Vector odd = even;
  int64_t i = 0;
  for (; i + 2 * width <= count; i += 2 * width) {
    even = hn::Add(even, load(x + i));
    odd = hn::Add(odd, load(x + i + width));
  }
  float total = hn::GetLane(hn::SumOfLanes(Floats(), hn::Add(even, odd)));
  for (; i < count; ++i) total += x[i];
  return total;
}

HWY_INLINE float dot(const float* a, const float* b, int64_t count) {
  Vector even = hn::Zero(Floats());
  Vector odd = even;
  int64_t i = 0;
  for (; i + 2 * width <= count; i += 2 * width) {
    even = hn::MulAdd(load(a + i), load(b + i), even);
    odd = hn::MulAdd(load(a + i + width), load(b + i + width), odd);
  }
  float total = hn::GetLane(hn::SumOfLanes(Floats(), hn::Add(even, odd)));
  for (; i < count; ++i) total += a[i] * b[i];
  return total;
}

/// NaN if any element is.
HWY_INLINE float max_of(const float* x, int64_t count) {
  const Vector least = hn::Set(Floats(), -std::numeric_limits<float>::infinity());
  Vector even = least;
  Vector odd = even;
  auto nan = hn::IsNaN(even);
  int64_t i = 0;
  for (; i + 2 * width <= count; i += 2 * width) {
    const Vector first = load(x + i);
    const Vector second = load(x + i + width);
    even = hn::Max(even, first);
    odd = hn::Max(odd, second);
    nan = hn::Or(nan, hn::Or(hn::IsNaN(first), hn::IsNaN(second)));
  }
  // Highway's emulated MaxOfLanes gives the lowest finite number where all are -inf.
  const Vector both = hn::Max(even, odd);
  const bool is_least = hn::AllTrue(Floats(), hn::Eq(both, least));
  float highest = hn::GetLane(is_least ? least : hn::MaxOfLanes(Floats(), both));
  bool clean = hn::AllFalse(Floats(), nan);
  for (; i < count; ++i) {
    highest = x[i] > highest ? x[i] : highest;
    clean = clean && !__builtin_isnan(x[i]);
  }
  return clean ? highest : std::numeric_limits<float>::quiet_NaN();
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
