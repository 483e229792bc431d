// `grid_sample`, bound by scattered loads, and the input's gradient by atomics. A thread takes a
// pack of channels at one point. That gradient is deterministic because its terms are added as
// integers, whose sum has no order: a first pass finds each element's largest term, for its scale.
#include <bit>
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/cuda/runtime/packs.cuh>
#include <reel/backends/shared/grid_sample.hpp>

namespace reel::cuda {
namespace {

using Pass = call::GridSample::Pass;
using Sum = unsigned long long;

constexpr unsigned infinity_bits = 0x7f800000;

struct Work : GridProblem {
  float *x, *y, *d_grid;
  const float* grid;
  Sum* sums;
  int spare_bits;  // of a sum, above its largest term

  /// The power of 2 by which terms are multiplied, given the bits of the largest one's size.
  __device__ int shift_for(unsigned largest) const {
    return 62 - spare_bits - (static_cast<int>(largest >> 23) - 126);
  }
};

// A thread's point, when each has `threads`.
template <class Patch>
struct Point {
  __device__ Point(const Work& work, int64_t threads)
      : number(static_cast<unsigned>(thread_index()) / static_cast<unsigned>(threads)),
        rank(static_cast<unsigned>(thread_index() - number * threads)),
        is_live(thread_index() < work.samples * work.points * threads),
        origin(number / static_cast<unsigned>(work.points) * work.positions) {
    for (int i = 0; i < Patch::axes; ++i) {
      const float unit = is_live ? work.grid[int64_t{number} * Patch::axes + i] : 0;
      for (int k = 0; k < Patch::count; ++k)
        patch.taps[i][k] = work.axes[i].template tap<Patch::count>(unit, k, work.outside);
    }
  }

  unsigned number, rank;
  bool is_live;
  int64_t origin;  // its sample's first position
  Patch patch;
};

template <class Patch, class P>
__global__ void blend(const __grid_constant__ Work work) {
  await_turn();
  const int64_t packs = work.channels / P::size;
  const Point<Patch> point(work, packs);
  if (!point.is_live) return;
  P sum{};
  point.patch.for_each(work, [&](int position, float weight, const float*) {
    const P x = P::load(work.x, (point.origin + position) * packs + point.rank);
    for (int i = 0; i < P::size; ++i) sum.at[i] += scalar::mul_or_zero(weight, x.at[i]);
  });
  sum.store(work.y, thread_index());
}

template <class Patch, int Threads>
__global__ void differentiate(const __grid_constant__ Work work) {
  await_turn();
  const Point<Patch> point(work, Threads);
  if (!point.is_live) return;
  float sums[Patch::axes] = {};
  for (int64_t c = point.rank; c < work.channels; c += Threads) {
    const float upstream = work.y[point.number * work.channels + c];
    point.patch.for_each(work, [&](int position, float, const float* slopes) {
      const float term = upstream * work.x[(point.origin + position) * work.channels + c];
      for (int i = 0; i < Patch::axes; ++i) sums[i] += scalar::mul_or_zero(slopes[i], term);
    });
  }
  for (int i = 0; i < Patch::axes; ++i) {
    const float total = Group<Threads>::sum(sums[i]);
    if (point.rank == 0) work.d_grid[int64_t{point.number} * Patch::axes + i] = total;
  }
}

__global__ void clear(const __grid_constant__ Work work, int64_t count) {
  await_turn();
  if (thread_index() >= count) return;
  work.x[thread_index()] = 0;
  work.sums[thread_index()] = 0;
}

// Meanwhile x holds the largest sizes. Where one is not finite, the sum has a bit for each infinity
// that it has met, and NaN counts as both.
template <class Patch, bool adds>
__global__ void spread(const __grid_constant__ Work work) {
  await_turn();
  const Point<Patch> point(work, work.channels);
  if (!point.is_live) return;
  const float upstream = work.y[thread_index()];
  auto* largest = reinterpret_cast<unsigned*>(work.x);
  point.patch.for_each(work, [&](int position, float weight, const float*) {
    const int64_t at = (point.origin + position) * work.channels + point.rank;
    const float term = scalar::mul_or_zero(weight, upstream);
    if (term == 0) return;
    if (!adds) {
      atomicMax(largest + at, bits_as<unsigned>(term) & 0x7fffffff);
    } else if (const unsigned size = largest[at]; size < infinity_bits) {
      atomicAdd(work.sums + at,
                static_cast<Sum>(__float2ll_rn(scalbnf(term, work.shift_for(size)))));
    } else if (!isfinite(term)) {
      atomicOr(work.sums + at, isnan(term) ? 3 : (term > 0 ? 1 : 2));
    }
  });
}

__global__ void to_floats(const __grid_constant__ Work work, int64_t count) {
  await_turn();
  if (thread_index() >= count) return;
  const auto sum = static_cast<long long>(work.sums[thread_index()]);
  float& x = work.x[thread_index()];
  const auto size = bits_as<unsigned>(x);
  x = size < infinity_bits ? scalbnf(__ll2float_rn(sum), -work.shift_for(size))
                           : (sum == 3 ? NAN : (sum == 1 ? INFINITY : -INFINITY));
}

template <class Patch>
void run_as(const call::GridSample& call, const Work& work) {
  const Context& gpu = context(call.x.device());
  const int64_t points = work.samples * work.points, count = call.x.numel();
  if (call.pass == Pass::forward) {
    with_pack(work.channels, {&call.x, &call.y}, [&]<class P>(P) {
      using Floats = Pack<float, std::min(P::size, 4)>;
      launch_each(gpu, blend<Patch, Floats>, call.y.numel() / Floats::size, work);
    });
  } else if (call.pass == Pass::grid) {
    const bool is_wide = work.channels >= 8;
    launch_each(gpu, is_wide ? differentiate<Patch, 8> : differentiate<Patch, 1>,
                points * (is_wide ? 8 : 1), work);
  } else {
    launch_each(gpu, clear, count, work, count);
    launch_each(gpu, spread<Patch, false>, call.y.numel(), work);
    launch_each(gpu, spread<Patch, true>, call.y.numel(), work);
    launch_each(gpu, to_floats, count, work, count);
  }
}

void run(const call::GridSample& call) {
  const auto terms =
      static_cast<uint64_t>(call.grid.size(1) * call.taps * call.taps);  // of one element, at most
  const Work work{GridProblem(call),
                  call.x.data<float>(),
                  call.y.data<float>(),
                  call.pass == Pass::grid ? call.d_grid.data<float>() : nullptr,
                  call.grid.data<float>(),
                  call.workspace.data<Sum>(),
                  static_cast<int>(std::bit_width(terms))};
  with_patch(call, [&]<class Patch>(Patch) { run_as<Patch>(call, work); });
}

// The kernels count threads in 32 bits.
const char* declines(const call::GridSample& call) {
  if (const char* reason = needs_usual_grid(call)) return reason;
  return unless(call.grid.size(0) * call.grid.size(1) * call.x.size(-1) <= INT32_MAX,
                "its result has 2^31 elements or more");
}

int64_t workspace_bytes(const call::GridSample& call) {
  return call.pass == Pass::input ? call.x.numel() * int64_t{sizeof(Sum)} : 0;
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::GridSample>() = {run, declines, workspace_bytes};
});

}  // namespace reel::cuda
