// `grid_sample`, bound by instructions for few channels, and by scattered loads for many. The taps
// of a block of points are found in vectors, and then the points are taken in turn. One
// thread adds up a whole sample's gradient, in order.
#include <algorithm>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/grid_sample.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/neural/grid_sample.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using Outside = call::GridSample::Outside;
using Pass = call::GridSample::Pass;

constexpr int64_t block_points = 128;

template <class Patch>
class Block {
 public:
  HWY_NOINLINE Block(const GridProblem& problem, const float* grid, int64_t points) {
    float units[Patch::axes][block_points];
    for (int64_t p = 0; p < points; ++p) {
      for (int i = 0; i < Patch::axes; ++i) units[i][p] = grid[p * Patch::axes + i];
    }
    const auto find =
        problem.outside == Outside::zeros
            ? &Block::find_taps<Outside::zeros>
            : (problem.outside == Outside::border ? &Block::find_taps<Outside::border>
                                                  : &Block::find_taps<Outside::reflection>);
    for (int i = 0; i < Patch::axes; ++i) (this->*find)(i, problem.axes[i], units[i], points);
  }

  HWY_INLINE Patch operator[](int64_t p) const {
    Patch patch;
    for (int i = 0; i < Patch::axes; ++i) {
      for (int k = 0; k < Patch::count; ++k)
        patch.taps[i][k] = {at_[i][k][p], weights_[i][k][p], slopes_[i][k][p]};
    }
    return patch;
  }

 private:
  // The loop vectorises only if `outside` is a constant.
  template <Outside outside>
  void find_taps(int i, GridAxis axis, const float* units, int64_t points) {
    for (int k = 0; k < Patch::count; ++k) {
      REEL_INDEPENDENT
      for (int64_t p = 0; p < points; ++p) {
        const GridTap tap = axis.tap<Patch::count>(units[p], k, outside);
        at_[i][k][p] = tap.at;
        weights_[i][k][p] = tap.weight;
        slopes_[i][k][p] = tap.slope;
      }
    }
  }

  int at_[Patch::axes][Patch::count][block_points];
  float weights_[Patch::axes][Patch::count][block_points];
  float slopes_[Patch::axes][Patch::count][block_points];
};

HWY_INLINE void add_times(float* HWY_RESTRICT to, float weight, const float* HWY_RESTRICT from,
                          int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += weight * from[i];
}

// In these three, x is one sample and y one point. `Channels` is 0 for a count that is not fixed.

template <int Channels>
HWY_INLINE void blend(const GridProblem& problem, const auto& patch, const float* x, float* y) {
  const int64_t channels = Channels > 0 ? Channels : problem.channels;
  float few[Channels + 1];
  float* HWY_RESTRICT sums = Channels > 0 ? few : y;
  std::fill_n(sums, channels, 0.F);
  patch.for_each(problem, [&](int position, float weight, const float*) HWY_ATTR {
    if (weight != 0) add_times(sums, weight, x + position * channels, channels);
  });
  std::copy_n(few, Channels, y);
}

template <int Channels>
HWY_INLINE void spread(const GridProblem& problem, const auto& patch, float* x, const float* y) {
  const int64_t channels = Channels > 0 ? Channels : problem.channels;
  patch.for_each(problem, [&](int position, float weight, const float*) HWY_ATTR {
    if (weight != 0) add_times(x + position * channels, weight, y, channels);
  });
}

template <int Channels, class Patch>
HWY_INLINE void differentiate(const GridProblem& problem, const Patch& patch, const float* x,
                              const float* y, float* d_grid) {
  const int64_t channels = Channels > 0 ? Channels : problem.channels;
  float sums[Patch::axes] = {};
  patch.for_each(problem, [&](int position, float, const float* slopes) HWY_ATTR {
    const float* row = x + position * channels;
    float total = Channels > 0 ? 0 : dot(row, y, channels);
    for (int c = 0; c < Channels; ++c) total += row[c] * y[c];
    for (int i = 0; i < Patch::axes; ++i) sums[i] += scalar::mul_or_zero(slopes[i], total);
  });
  std::copy_n(sums, Patch::axes, d_grid);
}

template <class Patch, int Channels>
HWY_FLATTEN void run_block(const call::GridSample& call, const GridProblem problem, int64_t sample,
                           int64_t number) {
  const int64_t channels = problem.channels;
  const int64_t first = sample * problem.points + number * block_points;
  const int64_t points = std::min(block_points, problem.points - number * block_points);
  const Block<Patch> block(problem, call.grid.data<float>() + first * Patch::axes, points);
  float* x = call.x.data<float>() + sample * problem.positions * channels;
  float* y = call.y.data<float>() + first * channels;
  if (call.pass == Pass::forward) {
    for (int64_t p = 0; p < points; ++p) blend<Channels>(problem, block[p], x, y + p * channels);
  } else if (call.pass == Pass::input) {
    if (number == 0) std::fill_n(x, problem.positions * channels, 0.F);
    for (int64_t p = 0; p < points; ++p) spread<Channels>(problem, block[p], x, y + p * channels);
  } else {
    float* d_grid = call.d_grid.data<float>() + first * Patch::axes;
    for (int64_t p = 0; p < points; ++p)
      differentiate<Channels>(problem, block[p], x, y + p * channels, d_grid + p * Patch::axes);
  }
}

void run(const call::GridSample& call) {
  const GridProblem problem(call);
  const int64_t blocks = ceil_div(problem.points, block_points);
  const int64_t together = call.pass == Pass::input ? blocks : 1;
  with_patch(call, [&]<class Patch>(Patch) {
    const auto kernel = problem.channels == 1
                            ? run_block<Patch, 1>
                            : (problem.channels == 3 ? run_block<Patch, 3> : run_block<Patch, 0>);
    const int64_t cost =
        together * std::min(block_points, problem.points) * (problem.channels + 4) * call.taps;
    parallel_for(problem.samples * blocks / together, cost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin * together; i < end * together; ++i)
        kernel(call, problem, i / blocks, i % blocks);
    });
  });
}

void install(Table& table) { table.entry<call::GridSample>() = {run, needs_usual_grid}; }

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
