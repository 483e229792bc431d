// Forced alignment, bound by a barrier for each frame. Each sample has one block.
#include <reel/backends/cuda/losses/ctc_support.cuh>
#include <reel/backends/shared/ctc_viterbi.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

constexpr int most_threads = 1024;

__global__ void __launch_bounds__(most_threads)
    align(const __grid_constant__ ctc::Viterbi viterbi, FaultSink faults) {
  await_turn();
  const int n = static_cast<int>(blockIdx.x);
  check_targets(viterbi.problem(), n, faults);
  viterbi.align(WholeBlock(), n);
}

void run_align(const call::CtcAlign& call) {
  const Context& gpu = context(call.batch.scores.device());
  const int64_t threads =
      std::min<int64_t>(round_up(call.batch.row_cells(), warp_size), most_threads);
  launch<Start::after_previous>(gpu, align, call.batch.samples(), static_cast<int>(threads),
                                ctc::Viterbi(call), fault_sink(gpu));
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::CtcAlign>() = {.run = run_align, .workspace = ctc::Viterbi::workspace_bytes};
});

}  // namespace reel::cuda
