// Small matrix products on one thread, for kernels that use one right-hand side many times, which
// oneDNN would pack again for each. Included as simd-inl.hpp is.
#if defined(REEL_CPU_PANELS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_PANELS_INL
#undef REEL_CPU_PANELS_INL
#else
#define REEL_CPU_PANELS_INL
#endif

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <reel/backends/cpu/neural/gemm.hpp>
#include <reel/backends/cpu/runtime/simd-inl.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/shape.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

using Matrix = Strided<float>;

/// Rows that are aligned and padded to whole vectors, as a product writes them.
class Rows {
 public:
  // An odd number of cache lines keeps a column from falling on a few cache sets.
  Rows(int64_t rows, int64_t columns)
      : stride_(round_up(columns, 32) + 16),
        count_(rows * stride_),
        data_(hwy::AllocateAligned<float>(count_)) {
    if (!data_) throw std::bad_alloc();
    clear();
  }

  float* operator[](int64_t row) const { return data_.get() + row * stride_; }
  int64_t stride() const { return stride_; }
  Matrix matrix() const { return {data_.get(), stride_, 1}; }
  void clear() const { std::fill_n(data_.get(), count_, 0.F); }

 private:
  int64_t stride_, count_;
  hwy::AlignedFreeUniquePtr<float[]> data_;
};

/// Where a product begins. Columns a little before that may be written too.
struct Start {
  int64_t row = 0, inner = 0, column = 0;
};

/// A right-hand side, cut into panels of three vectors. With four rows on the left, a panel's sums
/// fill 12 of AVX2's 16 registers.
class Panels {
 public:
  Panels(int64_t most_rows, int64_t most_columns)
      : panels_(ceil_div(most_columns, panel), most_rows * panel) {}

  void pack(Matrix b, int64_t rows, int64_t columns) {
    for (int64_t first = 0; first < columns; first += panel) {
      const int64_t count = std::min(panel, columns - first);
      float* HWY_RESTRICT to = panels_[first / panel];
      for (int64_t row = 0; row < rows; ++row, to += panel) {
        const float* from = b.from(row, first).data;
        int64_t i = 0;
        for (; i + width <= count && b.column_step == 1; i += width) store(load(from + i), to + i);
        for (; i < count; ++i) to[i] = from[i * b.column_step];
      }
    }
  }

  /// out = a b, or out += a b, for the first `inner` rows and `columns` columns of b. What lands in
  /// the padding of `out`, up to a whole vector, has no meaning.
  void multiply(const Rows& out, Matrix a, int64_t rows, int64_t inner, int64_t columns,
                bool add = false, Start start = {}) const {
    for (int64_t first = start.column / panel * panel; first < columns; first += panel) {
      const int64_t vectors = ceil_div(std::min(panel, columns - first), width);
      const Strip product{out[start.row] + first,
                          out.stride(),
                          a.from(start.row, start.inner),
                          panels_[first / panel] + start.inner * panel,
                          inner - start.inner,
                          add};
      (vectors == 3 ? all_rows<3> : (vectors == 2 ? all_rows<2> : all_rows<1>))(product,
                                                                                rows - start.row);
    }
  }

 private:
  static constexpr int64_t panel = 3 * width;

  struct Strip {
    float* out;
    int64_t out_stride;
    Matrix a;
    const float* b;
    int64_t inner;
    bool add;
  };

  template <int Vectors>
  static void all_rows(const Strip& product, int64_t rows) {
    int64_t row = 0;
    for (; row + 4 <= rows; row += 4) tile<4, Vectors>(product, row);
    for (; row < rows; ++row) tile<1, Vectors>(product, row);
  }

  template <int Count, int Vectors>
  static HWY_INLINE void tile(const Strip& product, int64_t row) {
    float* out = product.out + row * product.out_stride;
    const Matrix a = product.a.from(row, 0);
    Vector sums[Count * Vectors];
#pragma GCC unroll 12
    for (int i = 0; i < Count * Vectors; ++i)
      sums[i] = product.add ? load(out + i / Vectors * product.out_stride + i % Vectors * width)
                            : hn::Zero(Floats());
    const float* left = a.data;
    for (const float *b = product.b, *end = b + product.inner * panel; b < end;
         b += panel, left += a.column_step) {
#pragma GCC unroll 12
      for (int i = 0; i < Count * Vectors; ++i)
        sums[i] = hn::MulAdd(hn::Set(Floats(), left[i / Vectors * a.row_step]),
                             load(b + i % Vectors * width), sums[i]);
    }
#pragma GCC unroll 12
    for (int i = 0; i < Count * Vectors; ++i)
      store(sums[i], out + i / Vectors * product.out_stride + i % Vectors * width);
  }

  Rows panels_;
};

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
