// The second half of a sum down columns, bound by latency. A block takes 8 columns of one sum.
#include <reel/backends/cuda/codegen/map.hpp>
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

constexpr int across = 8, down = 64;

struct Work {
  const float* partial;
  float* sums[Program::max_operands];
  int64_t groups, parts, columns;
};

__global__ void join(const __grid_constant__ Work work) {
  await_turn();
  const int64_t strips = ceil_div(work.columns, across);
  const int64_t which = blockIdx.x / strips;
  const int64_t column = blockIdx.x % strips * across + threadIdx.x % across;
  const float* partial = work.partial + which * work.parts * work.columns + column;
  double total = 0;
#pragma unroll 8
  for (int64_t part = threadIdx.x / across; part < work.parts && column < work.columns;
       part += down)
    total += partial[part * work.columns];
  for (int gap = across; gap < warp_size; gap *= 2) total += __shfl_xor_sync(all_lanes, total, gap);
  constexpr int warps = across * down / warp_size;
  __shared__ double totals[warps][across];
  if (Warp::rank() < across) totals[Warp::slot()][Warp::rank()] = total;
  __syncthreads();
  if (threadIdx.x >= across || column >= work.columns) return;
  for (int warp = 1; warp < warps; ++warp) total += totals[warp][threadIdx.x];
  work.sums[which / work.groups][which % work.groups * work.columns + column] =
      static_cast<float>(total);
}

}  // namespace

void join_sums(const Context& gpu, const float* partial, int64_t parts,
               std::span<const Array> sums) {
  Work work{partial, {}, sums[0].size(0), parts, sums[0].size(1)};
  std::ranges::transform(sums, work.sums, [](const Array& x) { return x.data<float>(); });
  launch(gpu, join, std::ssize(sums) * work.groups * ceil_div(work.columns, across), across * down,
         work);
}

}  // namespace reel::cuda
