// A transducer's lattice, bound by latency. A block takes one direction of one sample, an
// anti-diagonal at a time.
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/shared/transducer_lattice.hpp>

namespace reel::cuda {
namespace {

constexpr int most_threads = 512, most_labels = 1024;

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

// The same for RNN-T, with a thread for each label position. A cell's two neighbours were found in
// the step before, by its own thread and by the next, so no step waits for the memory.
template <bool is_alpha>
__device__ void sweep_by_label(const TransducerCells& cells, double (&passed)[2][most_labels]) {
  constexpr int ahead = 4;
  const int64_t n = blockIdx.x % cells.samples;
  const auto frames = static_cast<int>(cells.input_lengths[n]);
  const auto last_u = static_cast<int>(cells.target_lengths[n]);
  const auto i = static_cast<int>(threadIdx.x);
  const auto is_live = [&](int step) { return i <= last_u && step >= i && step - i < frames; };
  const auto index = [&](int step) {
    return is_alpha ? cells.index({n, step - i, i})
                    : cells.index({n, frames - 1 - (step - i), last_u - i});
  };
  const auto fetch = [&](int step) {
    return is_live(step) ? reinterpret_cast<const double2*>(cells.arcs)[index(step)] : double2{};
  };
  double* found = is_alpha ? reinterpret_cast<double*>(cells.shares) : cells.beta;
  double2 next[ahead];
  for (int k = 0; k < ahead; ++k) next[k] = fetch(k);
  double own = i == 0 ? 0 : TransducerCells::never;
  for (int first = 0; first < frames + last_u; first += ahead) {
#pragma unroll
    for (int k = 0; k < ahead; ++k) {
      const double blank = next[k].x - cells.sigma, label = next[k].y - cells.sigma;
      next[k] = fetch(first + k + ahead);
      if (is_live(first + k)) {
        const double other =
            i > 0 ? passed[(k + 1) % 2][i - 1] + (is_alpha ? 0 : label) : TransducerCells::never;
        const double total = cells.either(own + (is_alpha ? 0 : blank), other);
        own = total + (is_alpha ? blank : 0);
        passed[k % 2][i] = total + (is_alpha ? label : 0);
        found[index(first + k)] = total;
      }
      __syncthreads();
    }
  }
  if (!is_alpha && i == 0) cells.finish(n);
}

__global__ void __launch_bounds__(most_labels)
    sweep_rnnt(const __grid_constant__ TransducerCells cells) {
  await_turn();
  __shared__ double passed[2][most_labels];
  if (blockIdx.x >= cells.samples) {
    sweep_by_label<true>(cells, passed);
  } else {
    sweep_by_label<false>(cells, passed);
  }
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
  const bool by_label = cells.duration_count == 0 && cells.width <= most_labels;
  const int64_t threads =
      by_label ? cells.width : std::min({cells.width, cells.time, int64_t{most_threads}});
  launch<Start::after_previous>(gpu, by_label ? sweep_rnnt : sweep,
                                (call.shares.defined() ? 2 : 1) * cells.samples,
                                static_cast<int>(round_up(threads, warp_size)), cells);
  if (call.shares.defined())
    launch_each(gpu, share, cells.samples * cells.time * cells.width, cells);
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::TransducerLattice>() = {run, nullptr, TransducerCells::workspace_bytes};
});

}  // namespace reel::cuda
