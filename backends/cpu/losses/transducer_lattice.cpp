// A transducer's lattice, bound by the latency of float64's exp and log. A thread takes one
// direction of one sample, along its anti-diagonals, whose cells do not wait for each other.
#include <algorithm>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/transducer_lattice.hpp>

namespace reel::cpu {
namespace {

constexpr int64_t cell_cost = 64;

void sweep(const TransducerCells& cells, int64_t n, bool is_alpha) {
  const int64_t last_t = cells.input_lengths[n] - 1;
  const int64_t last_u = cells.target_lengths[n];
  for (int64_t step = 0; step <= last_t + last_u; ++step) {
    const int64_t diagonal = is_alpha ? step : last_t + last_u - step;
    for (int64_t u = std::max<int64_t>(diagonal - last_t, 0); u <= std::min(diagonal, last_u); ++u)
      is_alpha ? cells.find_alpha({n, diagonal - u, u}) : cells.find_beta({n, diagonal - u, u});
  }
  if (!is_alpha) cells.finish(n);
}

void run(const call::TransducerLattice& call) {
  const TransducerCells cells(call);
  const int64_t directions = call.shares.defined() ? 2 : 1;
  parallel_each(directions * cells.samples, cell_cost * cells.time * cells.width,
                [&](int64_t i) { sweep(cells, i / directions, i % directions == 1); });
  if (!call.shares.defined()) return;
  parallel_for(cells.time, cell_cost * cells.samples * cells.width,
               [&](int64_t begin, int64_t end) {
                 for (int64_t n = 0; n < cells.samples; ++n) {
                   for (int64_t t = begin; t < end; ++t) {
                     for (int64_t u = 0; u < cells.width; ++u) cells.find_shares({n, t, u});
                   }
                 }
               });
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::TransducerLattice>() = {run, nullptr, TransducerCells::workspace_bytes};
});

}  // namespace reel::cpu
