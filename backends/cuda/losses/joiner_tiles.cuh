// What the joiner does with each tile of its matmuls, while the next is being multiplied.
#pragma once

#include <reel/backends/cuda/losses/joiner_arguments.hpp>
#include <reel/backends/cuda/neural/matmul_kernel.cuh>

namespace reel::cuda::joiner {

using namespace matmul;

template <class T>
using Eight = Loaded<Access::packed, T, 8>;

/// A thread's row of a tile of logits.
template <class T>
struct Row {
  const JoinerArguments& j;
  int own = threadIdx.x % group_threads, row, first;
  PackedCell cell;
  int classes;  // in this tile

  __device__ Row(const JoinerArguments& given, const Walk& at)
      : j(given),
        row(at.row + own),
        first(at.column),
        cell(j.cells[row]),
        classes(max(0, min(j.classes - first, Arguments::tile_columns))) {}

  __device__ Eight<T>& chunk(int i) const { return in_shared<Eight<T>>(Product::address(own, i)); }
  __device__ T& operator[](int column) const {
    return in_shared<T>(Product::address(own, column / 8) + column % 8 * 2);
  }

  /// The column of an arc's logit, or -1 if another tile has it. The last cell has no label.
  __device__ int column_of(int arc) const {
    const int column = (arc == 0 ? j.blank : (arc == 1 ? cell.label : j.classes + arc - 2)) - first;
    return column >= 0 && column < Arguments::tile_columns ? column : -1;
  }
};

template <class T>
__device__ void score(const JoinerArguments& j, const Product& product) {
  const Row<T> row(j, product.at);
  product.await();
  for (int arc = 0; arc < j.arcs; ++arc) {
    if (const int column = row.column_of(arc); column >= 0)
      j.chosen[arc * j.rows + row.row] = row[column];
  }
  const float never = -__int_as_float(0x7f800000);
  for (int column = row.classes; column % 8 != 0; ++column) row[column] = T(never);
  __syncwarp();  // which keeps the reads of whole chunks after those writes
  const int chunks = (row.classes + 7) / 8;
  unsigned peaks = pack<T>(never, never);
#pragma unroll 8
  for (int i = 0; i < chunks; ++i) {
    const Eight<T> x = row.chunk(i);
    REEL_EACH(k, 4) {
      if constexpr (is_half<T>) asm("max.f16x2 %0, %0, %1;" : "+r"(peaks) : "r"(x.words.at[k]));
      if constexpr (!is_half<T>) asm("max.bf16x2 %0, %0, %1;" : "+r"(peaks) : "r"(x.words.at[k]));
    }
  }
  const auto both = bits_as<Stored<T, 2>>(peaks);
  const float peak = fmaxf(both.at[0], both.at[1]), shift = peak == never ? 0 : peak;
  float totals[4] = {};
#pragma unroll 4
  for (int i = 0; i < chunks; ++i) {
    const Eight<T> x = row.chunk(i);
    REEL_EACH(k, 8) totals[k % 4] += power_of_2((x[k] - shift) * log2_e);
  }
  j.partial[static_cast<long long>(row.first / Arguments::tile_columns) * j.rows + row.row] = {
      peak, (totals[0] + totals[1]) + (totals[2] + totals[3])};
}

// A thread replaces its row of logits with their gradient. Then its warp writes those 32 rows, and
// adds them to its own sums for the bias.
template <class T>
__device__ void differentiate(const JoinerArguments& j, const Product& product) {
  const Row<T> row(j, product.at);
  const bool live = row.cell.cell >= 0;
  const long long cell = live ? row.cell.cell : 0;
  const float* shares = j.shares + cell * j.arcs;
  const float upstream = live ? j.upstream[row.cell.frame / j.time] / *j.unit : 0;
  const float norm = live ? j.norms[2 * cell] : __int_as_float(0x7f800000);
  const float blank_share = live ? upstream * shares[0] : 0;
  const float label_share = live ? upstream * shares[1] : 0, mass = blank_share + label_share;
  const auto expected = [&](float logit, float of) {
    return mass * power_of_2((logit - of) * log2_e);
  };

  const int lane = threadIdx.x % 32, column = row.first + 8 * lane;
  auto* bias_sums = reinterpret_cast<Stored<float, 8>*>(
      j.bias_sums + (blockIdx.x * 4LL + row.own / 32) * j.pitch + column);
  Stored<float, 8> before;
  if (column < j.pitch) before = *bias_sums;
  product.await();

  const int blank = row.column_of(0), label = row.column_of(1);
  const float of_blank = expected(row[max(blank, 0)], norm) - blank_share;
  const float of_label = expected(row[max(label, 0)], norm) - label_share;
  __syncwarp();
#pragma unroll 4
  for (int i = 0; i < row.classes / 8; ++i) {
    Eight<T> x = row.chunk(i);
    REEL_EACH(k, 4) x.words.at[k] = pack<T>(expected(x[2 * k], norm), expected(x[2 * k + 1], norm));
    row.chunk(i) = x;
  }
  __syncwarp();
  const int end = min(j.classes + j.arcs - 2 - row.first, Arguments::tile_columns);
  for (int i = row.classes / 8 * 8; i < end; ++i) {
    const int duration = row.first + i - j.classes;
    row[i] = T(duration < 0 || !live
                   ? expected(row[i], norm)
                   : expected(row[i], j.norms[2 * cell + 1]) - upstream * shares[2 + duration]);
  }
  if (label >= 0) row[label] = T(of_label);
  if (blank >= 0) row[blank] = T(of_blank);
  __syncwarp();

  if (column >= j.pitch) return;
  T* to = static_cast<T*>(j.slopes) + static_cast<long long>(row.row - lane) * j.pitch + column;
  float sums[8] = {};
#pragma unroll 8
  for (int i = 0; i < 32; ++i, to += j.pitch) {
    const Eight<T> x = in_shared<Eight<T>>(product.address(row.own - lane + i, lane));
    *reinterpret_cast<Eight<T>*>(to) = x;
    REEL_EACH(k, 8) sums[k] += x[k];
  }
  REEL_EACH(k, 8) before.at[k] += sums[k];
  *bias_sums = before;
}

// The tile is the gradient of the hidden values, which it takes back through their activation.
template <class T>
__device__ void deactivate(const JoinerArguments& j, const Product& product) {
  constexpr int together = 16;
  const int first = threadIdx.x % group_threads / 32 * 32, lane = threadIdx.x % 32;
  const int column = product.at.column + 8 * lane;
  T* hidden =
      static_cast<T*>(j.hidden) + static_cast<long long>(product.at.row + first) * j.width + column;
  const auto own = [&](int i) -> Eight<T>& {
    return *reinterpret_cast<Eight<T>*>(hidden + i * j.width);
  };
  const float scale = 1 / j.kept, curve = j.is_relu ? 0 : -j.kept;
#pragma unroll 1
  for (int done = 0; done < 32; done += together) {
    Eight<T> values[together];
    REEL_EACH(i, together) {
      if (column < j.width) values[i] = own(done + i);
    }
    product.await();
    if (column >= j.width) continue;
    REEL_EACH(i, together) {
      const Eight<T> g = in_shared<Eight<T>>(product.address(first + done + i, lane));
      float slopes[8];
      REEL_EACH(k, 8) {
        const float y = values[i][k];
        slopes[k] = bits_as<unsigned>(y) == 0x80000000 ? 0 : g[k] * fmaf(y * curve, y, scale);
      }
      REEL_EACH(k, 4) values[i].words.at[k] = pack<T>(slopes[2 * k], slopes[2 * k + 1]);
      own(done + i) = values[i];
    }
  }
}

}  // namespace reel::cuda::joiner
