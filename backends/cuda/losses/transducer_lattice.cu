// A transducer's lattice, bound by latency. A block takes one direction of one sample, an
// anti-diagonal at a time.
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/shared/transducer_lattice.hpp>

namespace reel::cuda {
namespace {

constexpr int most_threads = 512;

__global__ void __launch_bounds__(most_threads)
    sweep(const __grid_constant__ TransducerCells cells) {
  await_turn();
  const int64_t n = blockIdx.x % cells.samples;
  const bool is_alpha = blockIdx.x >= cells.samples;
  const int64_t last_t = cells.input_lengths[n] - 1;
  const int64_t last_u = cells.target_lengths[n];
  for (int64_t step = 0; step <= last_t + last_u; ++step) {
    const int64_t diagonal = is_alpha ? step : last_t + last_u - step;
    for (int64_t u = std::max<int64_t>(diagonal - last_t, 0) + threadIdx.x;
         u <= std::min(diagonal, last_u); u += blockDim.x)
      is_alpha ? cells.find_alpha({n, diagonal - u, u}) : cells.find_beta({n, diagonal - u, u});
    __syncthreads();
  }
  if (!is_alpha && threadIdx.x == 0) cells.finish(n);
}

__global__ void share(const __grid_constant__ TransducerCells cells) {
  await_turn();
  const int64_t frame = thread_index() / cells.width;
  if (frame < cells.samples * cells.time)
    cells.find_shares({frame / cells.time, frame % cells.time, thread_index() % cells.width});
}

void run(const call::TransducerLattice& call) {
  const Context& gpu = context(call.arcs.device());
  const TransducerCells cells(call);
  const int64_t threads =
      std::min<int64_t>(round_up(std::min(cells.width, cells.time), warp_size), most_threads);
  launch<Start::after_previous>(gpu, sweep, (call.shares.defined() ? 2 : 1) * cells.samples,
                                static_cast<int>(threads), cells);
  if (call.shares.defined())
    launch_each(gpu, share, cells.samples * cells.time * cells.width, cells);
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::TransducerLattice>() = {run, nullptr, TransducerCells::workspace_bytes};
});

}  // namespace reel::cuda
