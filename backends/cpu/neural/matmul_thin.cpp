// A few vectors times a 16-bit matrix, as in decoding, bound by the matrix's bytes. It is read
// once, in the order in which it lies, and widened in registers. A thread takes a strip of its
// columns.
#include <hwy/cache_control.h>

#include <algorithm>
#include <reel/backends/cpu/neural/gemm.hpp>
#include <reel/backends/cpu/neural/matmul_thin.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/neural/matmul_thin.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Lines of the matrix that are read side by side, and the widest strip.
constexpr int lines = 4;
constexpr int64_t most_columns = 1024;

HWY_INLINE Vector widened(const BFloat16* from) {
  const auto halves =
      hn::LoadU(hn::Rebind<uint16_t, Floats>(), reinterpret_cast<const uint16_t*>(from));
  return hn::BitCast(Floats(),
                     hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Floats>(), halves)));
}

// Without an instruction for it, Highway's conversion loses infinities and NaN.
HWY_INLINE Vector widened(const Float16* from) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::float16_t, Floats>(),
                                           reinterpret_cast<const hwy::float16_t*>(from)));
#else
  float wide[width];
  std::copy_n(from, width, wide);
  return load(wide);
#endif
}

/// Zeros past the first `count`.
template <class T>
HWY_INLINE Vector widened(const T* from, int64_t count) {
  if (count >= width) [[likely]]
    return widened(from);
  T some[width] = {};
  std::copy_n(from, count, some);
  return widened(some);
}

// sums = vectors times matrix. The rows of the first two are padded to whole vectors.
template <class T>
struct Strip {
  Strided<float> vectors;
  float* sums;
  int64_t sums_step;
  Strided<T> matrix;
  int64_t rows, columns, inner;
};

// For a matrix whose columns are contiguous. Past the last, the tile repeats it.
template <int Rows, class T>
void dot_columns(const Strip<T>& strip, int64_t row, int64_t column) {
  const T* from[lines];
  for (int j = 0; j < lines; ++j)
    from[j] = strip.matrix.from(0, std::min(column + j, strip.columns - 1)).data;
  const Strided<float> vectors = strip.vectors.from(row, 0);
  // The processor does not foresee short columns that are read side by side.
  const int64_t ahead =
      column + int64_t{2} * lines <= strip.columns ? lines * strip.matrix.column_step : 0;
  Vector sums[Rows * lines];
  for (Vector& sum : sums) sum = hn::Zero(Floats());
  const auto add = [&](int64_t k, int64_t count) HWY_ATTR {
#pragma GCC unroll 4
    for (int j = 0; j < lines; ++j) {
      hwy::Prefetch(from[j] + k + ahead);
      const Vector weights = widened(from[j] + k, count);
#pragma GCC unroll 4
      for (int i = 0; i < Rows; ++i) {
        Vector& sum = sums[i * lines + j];
        sum = hn::MulAdd(load(vectors.data + i * vectors.row_step + k), weights, sum);
      }
    }
  };
  const int64_t whole = strip.inner / width * width;
  for (int64_t k = 0; k < whole; k += width) add(k, width);
  if (whole < strip.inner) add(whole, strip.inner - whole);
#pragma GCC unroll 16
  for (int i = 0; i < Rows * lines; ++i) {
    strip.sums[(row + i / lines) * strip.sums_step + column + i % lines] =
        hn::GetLane(hn::SumOfLanes(Floats(), sums[i]));
  }
}

// For a matrix whose rows are contiguous.
template <int Count, class T>
void add_rows(const Strip<T> strip, int64_t k) {
  for (int64_t column = 0; column < strip.columns; column += width) {
    Vector weights[Count];
    for (int j = 0; j < Count; ++j)
      weights[j] = widened(strip.matrix.from(k + j, column).data, strip.columns - column);
    for (int64_t i = 0; i < strip.rows; ++i) {
      float* to = strip.sums + i * strip.sums_step + column;
      const float* factors = strip.vectors.from(i, k).data;
      Vector sum = load(to);
      for (int j = 0; j < Count; ++j)
        sum = hn::MulAdd(hn::Set(Floats(), factors[j]), weights[j], sum);
      store(sum, to);
    }
  }
}

template <class T>
void multiply_strip(const Strip<T>& strip) {
  if (strip.matrix.row_step == 1) {
    constexpr int most_rows = width >= 16 ? 4 : 2;  // by the number of registers
    for (int64_t column = 0; column < strip.columns; column += lines) {
      int64_t row = 0;
      for (; row + most_rows <= strip.rows; row += most_rows)
        dot_columns<most_rows>(strip, row, column);
      for (; row < strip.rows; ++row) dot_columns<1>(strip, row, column);
    }
    return;
  }
  std::fill_n(strip.sums, strip.rows * strip.sums_step, 0.F);
  int64_t k = 0;
  for (; k + lines <= strip.inner; k += lines) add_rows<lines>(strip, k);
  for (; k < strip.inner; ++k) add_rows<1>(strip, k);
}

template <class T>
Strided<T> matrix_of(const Array& x, int64_t sample) {
  return {x.data<T>() + sample * x.stride(0), x.stride(1), x.stride(2)};
}

template <class T, class Out>
void write_strip(const Strip<T>& strip, const ThinMatmul& thin, int64_t sample, int64_t first) {
  Out* out = thin.out.data<Out>() + sample * thin.out.stride(0);
  const Strided<T> bias = thin.bias.defined() ? matrix_of<T>(thin.bias, 0) : Strided<T>{};
  const int64_t step = thin.out.stride(2);
  for (int64_t i = 0; i < strip.rows; ++i, out += thin.out.stride(1)) {
    for (int64_t j = 0; j < strip.columns; ++j) {
      const float offset =
          bias.data != nullptr ? static_cast<float>(*bias.from(i, first + j).data) : 0;
      out[(first + j) * step] = static_cast<Out>(strip.sums[i * strip.sums_step + j] + offset);
    }
  }
}

template <class T>
void multiply_as(const ThinMatmul& thin, float* workspace) {
  const int64_t batch = thin.out.size(0);
  const int64_t rows = thin.out.size(1);
  const int64_t columns = thin.out.size(2);
  const int64_t inner = thin.vectors.size(2);
  const int64_t step = thin.padded_inner();
  parallel_for(batch * rows, inner, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t i = begin; i < end; ++i) {
      const Strided<T> from = matrix_of<T>(thin.vectors, i / rows).from(i % rows, 0);
      for (int64_t k = 0; k < inner; ++k) workspace[i * step + k] = *from.from(0, k).data;
      std::fill(workspace + i * step + inner, workspace + (i + 1) * step, 0.F);
    }
  });
  const int64_t parts = round_up(batch * ceil_div(columns, most_columns), num_threads()) / batch;
  const int64_t each = round_up(ceil_div(columns, parts), 32);
  const int64_t strips = ceil_div(columns, each);
  parallel_for(batch * strips, each * inner * rows / 8, [&](int64_t begin, int64_t end) HWY_ATTR {
    std::vector<float> sums(rows * (each + 16));
    for (int64_t item = begin; item < end; ++item) {
      const int64_t sample = item / strips;
      const int64_t first = item % strips * each;
      const Strip<T> strip{{workspace + sample * rows * step, step, 1},
                           sums.data(),
                           each + 16,
                           matrix_of<T>(thin.matrix, sample).from(0, first),
                           rows,
                           std::min(each, columns - first),
                           inner};
      multiply_strip(strip);
      (thin.out.dtype() == DType::float32 ? write_strip<T, float>
                                          : write_strip<T, T>)(strip, thin, sample, first);
    }
  });
}

void multiply(const call::Matmul& call) {
  (call.a.dtype() == DType::bfloat16
       ? multiply_as<BFloat16>
       : multiply_as<Float16>)(ThinMatmul(call), call.workspace.data<float>());
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(multiply);

ThinMatmul::ThinMatmul(const call::Matmul& call) : vectors(call.a), matrix(call.b), out(call.out) {
  if (call.bias.defined()) bias = call.bias.expand({1, call.a.size(1), call.b.size(2)});
  if (call.a.size(1) <= call.b.size(2)) return;
  std::swap(vectors, matrix);
  for (Array* x : {&vectors, &matrix, &bias, &out}) {
    if (x->defined()) *x = x->transpose(1, 2);
  }
}

bool is_thin(const call::Matmul& call, int64_t most) {
  if (!is_floating(call.a.dtype()) || size_of(call.a.dtype()) != 2 || call.relu ||
      call.addend.defined() || std::min(call.a.size(1), call.b.size(2)) > most) {
    return false;
  }
  const Array matrix = ThinMatmul(call).matrix;
  const int contiguous = matrix.stride(1) == 1 ? 1 : 2;
  return matrix.stride(contiguous) == 1 && matrix.size(contiguous) >= 32;
}

int64_t thin_workspace(const call::Matmul& call) {
  const ThinMatmul thin(call);
  return thin.vectors.size(0) * thin.vectors.size(1) * thin.padded_inner() * int64_t{sizeof(float)};
}

void multiply_thin(const call::Matmul& call) { HWY_DYNAMIC_DISPATCH(multiply)(call); }

}  // namespace reel::cpu
#endif
