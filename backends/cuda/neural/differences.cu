// The sums behind `cdist`, bound by arithmetic. A warp has a tile of 8 rows by 128 columns in
// registers. If the inner axis is long, a block's warps share one tile and split that axis, and
// their parts meet in shared memory.
#include <reel/backends/cuda/runtime/kernel.cuh>

namespace reel::cuda {
namespace {

using Term = call::Differences::Term;

constexpr int warps = block_threads / warp_size;
constexpr int tile_rows = 8, lane_columns = 4, tile_columns = lane_columns * warp_size;

struct Work {
  const float *left, *right, *origin;
  float* out;
  int64_t m, n, inner, down, across, tiles;
  bool splits;
};

// A weight of 0 gives 0 even for a difference that is not finite.
template <Term term>
__device__ float add_term(float sum, float left, float right, float origin) {
  if (term == Term::square) return sum + (left - right) * (left - right);
  if (term == Term::absolute) return sum + fabsf(left - right);
  if (term == Term::weighted_difference) return right == 0 ? sum : sum + right * (origin - left);
  return sum + (origin > left ? right : (origin < left ? -right : 0));
}

// Past the last row or column, the tile repeats it.
template <Term term>
__global__ void __launch_bounds__(block_threads) sum_terms(const __grid_constant__ Work work) {
  await_turn();
  const int64_t tile = work.splits ? Block::index() : Warp::index();
  if (tile >= work.tiles) return;
  const int64_t sample = tile / work.across / work.down;
  const int64_t top = tile / work.across % work.down * tile_rows;
  const int64_t first = tile % work.across * tile_columns + Warp::rank();
  const auto row = [&](int i) { return sample * work.m + std::min(top + i, work.m - 1); };
  const auto column = [&](int j) { return std::min(first + int64_t{j} * warp_size, work.n - 1); };
  float sums[tile_rows][lane_columns] = {};
  float origins[tile_rows][lane_columns] = {};
  for (int i = 0; i < tile_rows && term >= Term::weighted_difference; ++i) {
    for (int j = 0; j < lane_columns; ++j) origins[i][j] = work.origin[row(i) * work.n + column(j)];
  }
#pragma unroll 2
  for (int64_t k = work.splits ? Warp::slot() : 0; k < work.inner; k += work.splits ? warps : 1) {
    float right[lane_columns];
    for (int j = 0; j < lane_columns; ++j)
      right[j] = work.right[(sample * work.inner + k) * work.n + column(j)];
#pragma unroll
    for (int i = 0; i < tile_rows; ++i) {
      const float left = work.left[row(i) * work.inner + k];
      for (int j = 0; j < lane_columns; ++j)
        sums[i][j] = add_term<term>(sums[i][j], left, right[j], origins[i][j]);
    }
  }
  const auto write = [&](int i, int j, float value) {
    if (top + i < work.m && first + int64_t{j} * warp_size < work.n)
      work.out[row(i) * work.n + column(j)] = value;
  };
  __shared__ float parts[warps][tile_rows][lane_columns][warp_size];
#pragma unroll
  for (int i = 0; i < tile_rows; ++i) {
    for (int j = 0; j < lane_columns; ++j) {
      if (work.splits) {
        parts[Warp::slot()][i][j][Warp::rank()] = sums[i][j];
      } else {
        write(i, j, sums[i][j]);
      }
    }
  }
  if (!work.splits) return;
  __syncthreads();
  static_assert(tile_rows == warps);
  for (int j = 0; j < lane_columns; ++j) {
    float total = 0;
    for (const auto& part : parts) total += part[Warp::slot()][j][Warp::rank()];
    write(Warp::slot(), j, total);
  }
}

void run(const call::Differences& call) {
  const std::array kernels{sum_terms<Term::square>, sum_terms<Term::absolute>,
                           sum_terms<Term::weighted_difference>, sum_terms<Term::weighted_sign>};
  const int64_t down = ceil_div(call.out.size(1), tile_rows);
  const int64_t across = ceil_div(call.out.size(2), tile_columns);
  const Work work{call.left.data<float>(),
                  call.right.data<float>(),
                  call.origin.data<float>(),
                  call.out.data<float>(),
                  call.out.size(1),
                  call.out.size(2),
                  call.left.size(2),
                  down,
                  across,
                  call.out.size(0) * down * across,
                  call.left.size(2) > 64};
  launch(context(call.out.device()), kernels[static_cast<size_t>(call.term)],
         work.splits ? work.tiles : ceil_div(work.tiles, warps), block_threads, work);
}

}  // namespace

const Installer installer([](Table& table) { table.entry<call::Differences>().run = run; });

}  // namespace reel::cuda
