// Sums over the rows of a matrix whose terms are computed on the fly: the form that the gradient of
// a per-channel parameter has. A block takes 32 columns of one group of rows, and if there are
// several groups a second kernel adds their sums in order.
#pragma once

#include <reel/backends/cuda/kernel.cuh>

namespace reel::cuda {

/// `Terms` has `rows`, `columns`, `term(row, column)` and `store(column, sum)`.
template <class Terms>
struct ColumnSums {
  static constexpr int threads = 1024;
  static constexpr int64_t group_rows = 1024;

  static int64_t workspace_bytes(const Terms& terms) {
    const int64_t groups = ceil_div(terms.rows, group_rows);
    return groups > 1 ? groups * terms.columns * int64_t{sizeof(float)} : 0;
  }

  static void run(const Context& gpu, const Terms& terms, const Array& workspace);
};

template <class Terms>
__global__ void __launch_bounds__(ColumnSums<Terms>::threads)
    sum_groups(Terms terms, float* partial) {
  await_turn();
  constexpr int64_t group_rows = ColumnSums<Terms>::group_rows;
  constexpr int warps = ColumnSums<Terms>::threads / warp_size;
  const int64_t strips = ceil_div(terms.columns, warp_size);
  const int64_t group = blockIdx.x / strips;
  const int64_t column = blockIdx.x % strips * warp_size + Warp::rank();
  const int64_t end = column < terms.columns ? std::min(terms.rows, (group + 1) * group_rows) : 0;
  float sum = 0;
#pragma unroll 4
  for (int64_t row = group * group_rows + Warp::slot(); row < end; row += warps)
    sum += terms.term(row, column);

  __shared__ float sums[warps][warp_size];
  sums[Warp::slot()][Warp::rank()] = sum;
  __syncthreads();
  if (Warp::slot() != 0 || column >= terms.columns) return;
  for (int warp = 1; warp < warps; ++warp) sum += sums[warp][Warp::rank()];
  if (terms.rows > group_rows) {
    partial[group * terms.columns + column] = sum;
  } else {
    terms.store(column, sum);
  }
}

template <class Terms>
__global__ void join_groups(Terms terms, const float* partial, int64_t groups) {
  await_turn();
  const int64_t column = thread_index();
  if (column >= terms.columns) return;
  float sum = 0;
  for (int64_t group = 0; group < groups; ++group) sum += partial[group * terms.columns + column];
  terms.store(column, sum);
}

template <class Terms>
void ColumnSums<Terms>::run(const Context& gpu, const Terms& terms, const Array& workspace) {
  const int64_t groups = ceil_div(terms.rows, group_rows);
  auto* partial = workspace.data<float>();
  launch(gpu, sum_groups<Terms>, groups * ceil_div(terms.columns, warp_size), threads, terms,
         partial);
  if (groups > 1) launch_each(gpu, join_groups<Terms>, terms.columns, terms, partial, groups);
}

}  // namespace reel::cuda
