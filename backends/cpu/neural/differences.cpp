// The sums behind `cdist`, bound by arithmetic. A panel of the right side is copied, to stay in the
// first-level cache, and the rows of the left pass it four at a time, with their sums in registers.
#include <algorithm>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/neural/differences.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using Term = call::Differences::Term;

constexpr int tile_rows = 4, tile_vectors = 2;
constexpr int64_t panel_columns = tile_vectors * width, panel_depth = 128, block_rows = 256;

// A weight of 0 gives 0 even for a difference that is not finite.
template <Term term>
HWY_INLINE Vector add_term(Vector sum, Vector left, Vector right, Vector origin) {
  const Vector zero = hn::Zero(Floats());
  if constexpr (term == Term::square) {
    const Vector difference = hn::Sub(left, right);
    return hn::MulAdd(difference, difference, sum);
  } else if constexpr (term == Term::absolute) {
    return hn::Add(sum, hn::Abs(hn::Sub(left, right)));
  } else if constexpr (term == Term::weighted_difference) {
    return hn::MulAdd(right, hn::IfThenZeroElse(hn::Eq(right, zero), hn::Sub(origin, left)), sum);
  } else {
    return hn::Sub(hn::Add(sum, hn::IfThenElseZero(hn::Gt(origin, left), right)),
                   hn::IfThenElseZero(hn::Lt(origin, left), right));
  }
}

// Some rows and columns of one matrix of the result. The pointers are to its corner.
struct Part {
  const float *left, *right, *origin;
  float* out;
  int64_t rows, columns, inner, n;
};

// Past the last row, the tile repeats it.
template <Term term>
HWY_INLINE void add_tile(const Part& part, const float* panel, int64_t row, int64_t first) {
  constexpr int count = tile_rows * tile_vectors;
  const auto row_of = [&](int r) { return std::min(row + r, part.rows - 1); };
  const auto at = [&](int i) {
    return row_of(i / tile_vectors) * part.n + i % tile_vectors * width;
  };
  const auto room = [&](int i) { return part.columns - i % tile_vectors * width; };
  const float* left[tile_rows];
  for (int r = 0; r < tile_rows; ++r) left[r] = part.left + row_of(r) * part.inner + first;
  Vector sums[count];
  Vector origins[count];
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) {
    sums[i] = hn::Zero(Floats());
    origins[i] = term >= Term::weighted_difference && room(i) > 0
                     ? load_first(part.origin + at(i), room(i))
                     : sums[i];
  }
  for (int64_t k = 0; k < std::min(panel_depth, part.inner - first); ++k) {
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) {
      sums[i] =
          add_term<term>(sums[i], hn::Set(Floats(), left[i / tile_vectors][k]),
                         load(panel + k * panel_columns + i % tile_vectors * width), origins[i]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) {
    if (row + i / tile_vectors >= part.rows || room(i) <= 0) continue;
    float* out = part.out + at(i);
    store_first(first > 0 ? hn::Add(sums[i], load_first(out, room(i))) : sums[i], out, room(i));
  }
}

template <Term term>
void sum_part(const Part& part) {
  alignas(64) float panel[panel_depth * panel_columns];
  for (int64_t first = 0; first < part.inner; first += panel_depth) {
    for (int64_t k = 0; k < std::min(panel_depth, part.inner - first); ++k) {
      const float* right = part.right + (first + k) * part.n;
      for (int64_t c = 0; c < panel_columns; c += width) {
        store(c < part.columns ? load_first(right + c, part.columns - c) : hn::Zero(Floats()),
              panel + k * panel_columns + c);
      }
    }
    for (int64_t row = 0; row < part.rows; row += tile_rows)
      add_tile<term>(part, panel, row, first);
  }
}

void run(const call::Differences& call) {
  constexpr std::array kernels{sum_part<Term::square>, sum_part<Term::absolute>,
                               sum_part<Term::weighted_difference>, sum_part<Term::weighted_sign>};
  const int64_t m = call.out.size(1);
  const int64_t n = call.out.size(2);
  const int64_t inner = call.left.size(2);
  const int64_t down = ceil_div(m, block_rows);
  const int64_t across = ceil_div(n, panel_columns);
  const int64_t cost = std::min(m, block_rows) * panel_columns * ceil_div(inner, 8);
  parallel_for(call.out.size(0) * down * across, cost, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t sample = item / across / down;
      const int64_t row = item / across % down * block_rows;
      const int64_t column = item % across * panel_columns;
      const int64_t corner = (sample * m + row) * n + column;
      kernels[static_cast<size_t>(call.term)](
          {call.left.data<float>() + (sample * m + row) * inner,
           call.right.data<float>() + sample * inner * n + column,
           call.origin.defined() ? call.origin.data<float>() + corner : nullptr,
           call.out.data<float>() + corner, std::min(block_rows, m - row),
           std::min(panel_columns, n - column), inner, n});
    }
  });
}

void install(Table& table) { table.entry<call::Differences>().run = run; }

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
