// FFTs by pocketfft, which puts a row in each lane of a vector. The threads take whole groups of
// rows, so that their number changes no bit.
#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <memory>
#include <mutex>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/numeric/fourier.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// pocketfft takes the width of its vectors from the compiler's flags, which Highway's targets do
// not change. So it is read again for each, with the macro that such a flag would define.
#pragma push_macro("__AVX512F__")
#pragma push_macro("__AVX__")
#if HWY_TARGET == HWY_AVX3
#undef __AVX512F__
#define __AVX512F__
#elif HWY_TARGET == HWY_AVX2
#undef __AVX__
#define __AVX__
#endif
#undef POCKETFFT_HDRONLY_H
#define POCKETFFT_NO_MULTITHREADING
#include <pocketfft_hdronly.h>
#pragma pop_macro("__AVX512F__")
#pragma pop_macro("__AVX__")

template <class T>
void transform_rows(const call::Fourier& call, int64_t first, int64_t end) {
  using Kind = call::Fourier::Kind;
  using Pair = std::complex<T>;
  const pocketfft::shape_t shape{static_cast<size_t>(end - first),
                                 static_cast<size_t>(call.length())};
  const auto strides = [](const Array& x) {
    const int64_t each = (x.rank() - 1) * int64_t{sizeof(T)};
    return pocketfft::stride_t{x.size(1) * each, each};
  };
  const pocketfft::stride_t in = strides(call.x), out = strides(call.y);
  const void* x = call.x.data() + first * in[0];
  void* y = call.y.data() + first * out[0];
  if (call.kind == Kind::from_real) {
    pocketfft::r2c(shape, in, out, 1, true, static_cast<const T*>(x), static_cast<Pair*>(y), T(1));
  } else if (call.kind == Kind::to_real) {
    pocketfft::c2r(shape, in, out, 1, false, static_cast<const Pair*>(x), static_cast<T*>(y), T(1));
  } else {
    pocketfft::c2c(shape, in, out, {1}, call.kind == Kind::forward, static_cast<const Pair*>(x),
                   static_cast<Pair*>(y), T(1));
  }
}

void transform(const call::Fourier& call) {
  const auto run =
      call.x.dtype() == DType::float32 ? transform_rows<float> : transform_rows<double>;
  const int64_t rows = call.x.size(0);
  const int64_t group = rows < width ? 1 : width;
  parallel_for(ceil_div(rows, group), 4 * group * call.length(), [&](int64_t begin, int64_t end) {
    if (group > 1) return run(call, begin * group, std::min(end * group, rows));
    for (int64_t row = begin; row < end; ++row) run(call, row, row + 1);
  });
}

void install(Table& table) { table.entry<call::Fourier>().run = transform; }

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
