// Two sums for each channel over the rows of a matrix, bound by bytes. A thread keeps a pack of
// channels and walks down its share of a group of rows. A second kernel adds the groups in order.
#pragma once

#include <reel/backends/cuda/kernel.cuh>
#include <reel/backends/cuda/packs.cuh>

namespace reel::cuda {

/// How the threads are spread: a block has `across` packs of channels, of several rows at a time.
struct ChannelGrid {
  static constexpr int64_t most_groups = 1024;

  int64_t rows, packs, strips, groups, group_rows;
  int across = 1;

  ChannelGrid(int64_t all_rows, int64_t all_packs) : rows(all_rows), packs(all_packs) {
    while (across < warp_size && across < packs) across *= 2;
    strips = ceil_div(packs, across);
    group_rows = std::max<int64_t>(ceil_div(rows, ceil_div(most_groups, strips)),
                                   8 * block_threads / across);
    groups = ceil_div(rows, group_rows);
  }

  int64_t blocks() const { return strips * groups; }
  __device__ int64_t group() const { return blockIdx.x / strips; }
  __device__ int64_t pack() const { return blockIdx.x % strips * across + threadIdx.x % across; }

  /// Calls `f(row, index of the pack)` for each of this thread's rows. Its pack must be in range.
  template <class F>
  __device__ void for_rows(F f) const {
    const int64_t end = std::min(rows, (group() + 1) * group_rows);
    const int64_t own = pack();
#pragma unroll 4
    for (int64_t row = group() * group_rows + threadIdx.x / across; row < end;
         row += block_threads / across)
      f(row, row * packs + own);
  }
};

/// For any pack, since a narrower one makes no more groups than this.
inline int64_t channel_sums_bytes(const Array& x) {
  return std::min(ChannelGrid::most_groups, ceil_div(x.size(0), 64)) * 2 * x.size(1) *
         int64_t{sizeof(float)};
}

/// Called by every thread of a block with its own two sums. `partial` is [groups, 2, channels].
template <class P>
__device__ void store_channel_sums(const ChannelGrid& grid, const P& first, const P& second,
                                   float* partial) {
  __shared__ float sums[2 * P::size][block_threads];
  for (int i = 0; i < P::size; ++i) {
    sums[i][threadIdx.x] = first.at[i];
    sums[P::size + i][threadIdx.x] = second.at[i];
  }
  __syncthreads();
  if (grid.pack() >= grid.packs) return;
  for (int k = static_cast<int>(threadIdx.x) / grid.across; k < 2 * P::size;
       k += block_threads / grid.across) {
    float total = 0;
    for (int t = static_cast<int>(threadIdx.x) % grid.across; t < block_threads; t += grid.across)
      total += sums[k][t];
    partial[((grid.group() * 2 + k / P::size) * grid.packs + grid.pack()) * P::size + k % P::size] =
        total;
  }
}

/// With a warp for each channel. It calls `finish(channel, first sum, second sum)`.
template <class Finish>
__global__ void join_channel_sums(const float* partial, int64_t groups, int64_t channels,
                                  Finish finish) {
  await_turn();
  const int64_t c = Warp::index();
  if (c >= channels) return;
  double first = 0;
  double second = 0;
  for (int64_t group = Warp::rank(); group < groups; group += warp_size) {
    first += partial[group * 2 * channels + c];
    second += partial[(group * 2 + 1) * channels + c];
  }
  first = Warp::sum(first);
  second = Warp::sum(second);
  if (Warp::rank() == 0) finish(c, first, second);
}

/// A pack's worth of float32 values, one for each of its channels.
template <class P>
__device__ P channel_values(const float* values, int64_t pack) {
  P result;
  for (int i = 0; i < P::size; ++i) result.at[i] = values[pack * P::size + i];
  return result;
}

}  // namespace reel::cuda
