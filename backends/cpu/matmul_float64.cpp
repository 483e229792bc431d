// Matrix products in float64, which oneDNN lacks; bound by arithmetic. A strip of b, two vectors
// wide, is packed into the first-level cache, and six rows of a at a time are multiplied with it in
// registers. Threads take blocks of rows.
#include <algorithm>
#include <reel/backends/cpu/backend.hpp>
#include <reel/backends/cpu/parallel.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/matmul_float64.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using Doubles = hn::ScalableTag<double>;
constexpr auto half = static_cast<int64_t>(hn::MaxLanes(Doubles()));
constexpr int64_t strip = 2 * half, tile_rows = 6, block_rows = 96, block_depth = 192;

struct Matrix {
  double* data;
  int64_t row_step, column_step;

  Matrix(const Array& x, int64_t index)
      : data(x.data<double>() + index * x.stride(0)),
        row_step(x.stride(1)),
        column_step(x.stride(2)) {}
  double* at(int64_t row, int64_t column) const {
    return data + row * row_step + column * column_step;
  }
};

// Rows past the last repeat it, and are not stored.
void multiply_tile(const double* a, const Matrix& steps, int64_t rows, const double* packed,
                   int64_t depth, double* sums) {
  const Doubles d;
  hn::Vec<Doubles> left[tile_rows];
  hn::Vec<Doubles> right[tile_rows];
  const double* lines[tile_rows];
  for (int r = 0; r < tile_rows; ++r) {
    left[r] = right[r] = hn::Zero(d);
    lines[r] = a + std::min<int64_t>(r, rows - 1) * steps.row_step;
  }
  for (int64_t k = 0, at = 0; k < depth; ++k, at += steps.column_step) {
    const auto first = hn::LoadU(d, packed + k * strip);
    const auto second = hn::LoadU(d, packed + k * strip + half);
    HWY_UNROLL(6)
    for (int r = 0; r < tile_rows; ++r) {
      const auto factor = hn::Set(d, lines[r][at]);
      left[r] = hn::MulAdd(factor, first, left[r]);
      right[r] = hn::MulAdd(factor, second, right[r]);
    }
  }
  HWY_UNROLL(6)
  for (int r = 0; r < tile_rows; ++r) {
    hn::StoreU(left[r], d, sums + r * strip);
    hn::StoreU(right[r], d, sums + r * strip + half);
  }
}

void multiply_block(const call::Matmul& call, int64_t index, int64_t first_row, int64_t end_row) {
  const Matrix a(call.a, index);
  const Matrix b(call.b, index);
  const Matrix out(call.out, index);
  const int64_t inner = call.a.size(2);
  const int64_t n = call.out.size(2);
  const auto* bias = call.bias.data<double>();
  for (int64_t row = first_row; row < end_row; ++row) {
    for (int64_t j = 0; j < n; ++j) out.at(row, 0)[j] = bias != nullptr ? bias[j] : 0;
  }
  double packed[block_depth * strip];
  double sums[tile_rows * strip];
  for (int64_t k = 0; k < inner; k += block_depth) {
    const int64_t depth = std::min(block_depth, inner - k);
    for (int64_t column = 0; column < n; column += strip) {
      const int64_t columns = std::min(strip, n - column);
      for (int64_t i = 0; i < depth; ++i) {
        for (int64_t j = 0; j < strip; ++j)
          packed[i * strip + j] = j < columns ? *b.at(k + i, column + j) : 0;
      }
      for (int64_t row = first_row; row < end_row; row += tile_rows) {
        const int64_t rows = std::min(tile_rows, end_row - row);
        multiply_tile(a.at(row, k), a, rows, packed, depth, sums);
        for (int64_t r = 0; r < rows; ++r) {
          for (int64_t j = 0; j < columns; ++j) out.at(row + r, column)[j] += sums[r * strip + j];
        }
      }
    }
  }
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(multiply_block);

void multiply_float64(const call::Matmul& call) {
  constexpr int64_t height = HWY_NAMESPACE::block_rows;
  const int64_t rows = call.out.size(1);
  const int64_t blocks = ceil_div(rows, height);
  const int64_t cost = std::min(rows, height) * call.out.size(2) * call.a.size(2) / 8;
  parallel_for(call.out.size(0) * blocks, cost, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t first = item % blocks * height;
      HWY_DYNAMIC_DISPATCH(multiply_block)(call, item / blocks, first,
                                           std::min(rows, first + height));
    }
  });
}

}  // namespace reel::cpu
#endif
