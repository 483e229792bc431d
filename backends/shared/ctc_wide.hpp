// CTC's recursions with float64 logarithms, for the rare sample whose probability is below
// 2^(-2^28), as when a class that it needs is masked with -2^31. Speed does not matter here.
//
// A `Team` works on one sample: a GPU block, or one CPU thread. It has `rank()`, `size()`, and
// `sync()`, a barrier.
#pragma once

#include <reel/backends/shared/ctc_problem.hpp>

namespace reel::ctc {

/// Whether there are frames enough for the labels, with a blank between each repeated two.
REEL_SHARED bool fits(const Problem& problem, int n, Extent extent) {
  int needed = extent.labels;
  for (int i = 1; i < extent.labels && needed <= extent.frames; ++i) {
    needed += static_cast<int>(problem.label(n, i) == problem.label(n, i - 1));
  }
  return needed <= extent.frames;
}

/// Runs one direction over the lattice's frames, and returns the logarithm of the total if that
/// took it to the end. `scratch` has room for two rows.
template <class Team>
REEL_SHARED double wide_recursion(Team team, const Problem& problem, const Lattice& lattice, int n,
                                  int direction, double* scratch) {
  using scalar::math::logaddexp;
  const Extent extent = problem.extent(n);
  const int last_state = 2 * extent.labels;
  const Band steps = lattice.steps(direction, extent);
  if (steps.first > steps.last) return -infinity;
  double* before = scratch;
  double* after = scratch + lattice.row_cells;
  team.sync();
  for (int s = team.rank(); s <= last_state; s += team.size()) {
    if (steps.first == 0) {
      before[s] = s == 0 ? 0 : -infinity;
    } else {
      before[s] = reinterpret_cast<const double*>(lattice.entry(direction, n))[s];
    }
  }
  team.sync();
  for (int step = steps.first; step <= steps.last; ++step) {
    const int t = frame_at(direction, step, extent);
    auto* row = reinterpret_cast<double*>(lattice.row(direction, n, t));
    auto* checkpoint = reinterpret_cast<double*>(lattice.checkpoint_after(direction, n, t, extent));
    for (int s = team.rank(); s <= last_state; s += team.size()) {
      const int state = direction == forward ? s : last_state - s;
      double arrival = s > 0 ? logaddexp(before[s], before[s - 1]) : before[s];
      if (s > 1 && problem.can_skip_to(n, direction == forward ? state : state + 2)) {
        arrival = logaddexp(arrival, before[s - 2]);
      }
      const double score = problem.score(t, n, problem.class_of(n, state));
      after[s] = arrival + (score - lattice.norm(n, t).peak);
      if (row != nullptr) row[s] = direction == forward ? after[s] : arrival;
      if (checkpoint != nullptr) checkpoint[s] = after[s];
    }
    double* const done = after;
    after = before;
    before = done;
    team.sync();
  }
  return last_state > 0 ? logaddexp(before[last_state], before[last_state - 1]) : before[0];
}

/// Completes a sample after the fast recursions, whose result is `log_total`: redoes it here if
/// that could not be trusted, and writes its loss. `normalisers` is the sum of `log_normaliser`.
template <class Team>
REEL_SHARED void settle(Team team, const Problem& problem, const Lattice& lattice, int n,
                        double normalisers, double log_total, double* scratch) {
  const Extent extent = problem.extent(n);
  if (extent.frames == 0) log_total = extent.labels == 0 ? 0 : -infinity;
  const bool wide = !lattice.is_window && log_total == -infinity &&
                    !scalar::math::is_nan(normalisers) && fits(problem, n, extent);
  for (int direction = lattice.directions() - 1; wide && direction >= 0; --direction) {
    log_total = within_reach(wide_recursion(team, problem, lattice, n, direction, scratch));
  }
  if (team.rank() != 0) return;
  lattice.wide[n] = wide;
  lattice.log_total[n] = log_total;
  lattice.nll[n] = final_nll(problem, normalisers, log_total);
}

/// Fills one segment of a wide sample's lattice from its checkpoints.
template <class Team>
REEL_SHARED void resume_wide(Team team, const Problem& problem, const Lattice& lattice, int n,
                             double* scratch) {
  for (int direction = 0; direction < 2; ++direction) {
    wide_recursion(team, problem, lattice, n, direction, scratch);
  }
}

}  // namespace reel::ctc
