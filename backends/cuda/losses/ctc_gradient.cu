// CTC's gradient, bound by bytes: it reads alpha, beta and the logits once, and writes each element
// once. A group of threads takes a frame. It adds the states' shares into a bin for each class in
// shared memory, with integer atomics, whose order cannot change the sum.
#include <reel/backends/cuda/losses/ctc_stretch.cuh>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

using namespace ctc;

struct Work {
  Problem problem;
  Lattice lattice;
  const float* upstream;
  void* gradient;
  int64_t upstream_stride, frame_stride, sample_stride, rows;
};

// One frame's posterior, for the classes from `first_class` on.
template <class Scores>
struct Posterior {
  using Team = typename Scores::Team;

  int t, n, first_class;
  Extent extent;
  int* bins;

  // What one thread's states come to. The labels' shares are in the bins already.
  struct Sums {
    int blanks = 0, labels = 0;
  };

  // Fills the bins, and returns the sum of all shares.
  template <bool Wide>
  __device__ int gather(const Work& work, double log_total) const {
    for (int q = 0; q < Scores::quads; ++q) {
      reinterpret_cast<int4*>(bins)[q * Team::size() + Team::rank()] = {};
    }
    Team::sync();
    const Sums sums = Wide ? add_wide_shares(work) : add_shares(work, log_total);
    add(work.problem.blank, sums.blanks);
    const int total = Team::sum(sums.blanks + sums.labels);
    Team::sync();
    return total;
  }

  __device__ void add(int c, int share) const {
    if (share != 0 && c >= first_class && c < first_class + Scores::classes) {
      atomicAdd(bins + c - first_class, share);
    }
  }

  __device__ Sums add_shares(const Work& work, double log_total) const {
    constexpr int in_flight = Team::size() > warp_size ? 1 : Scores::quads > 2 ? 2 : 4;
    const Band pairs = pair_band(t, extent.frames, extent.labels);
    const Band states = state_band(t, extent.frames, extent.labels);
    const auto* alpha = reinterpret_cast<const int4*>(work.lattice.row(forward, n, t));
    const auto* beta = reinterpret_cast<const int2*>(work.lattice.row(backward, n, t)) +
                       int64_t{2} * extent.labels;
    Sums sums;
    if (pairs.first + Team::rank() > pairs.last) return sums;
    const Shares share(log_total);
#pragma unroll 1
    for (int first = pairs.first + Team::rank(); first <= pairs.last;
         first += in_flight * Team::size()) {
      const int4* from_start = alpha + first;
      const int2* from_end = beta - int64_t{2} * first;
      Pair ahead[in_flight];
      Pair behind[in_flight];
#pragma unroll
      for (int j = 0; j < in_flight; ++j) {
        const int64_t gap = int64_t{j} * Team::size();
        const int state = 2 * (first + j * Team::size());
        ahead[j] = behind[j] = {zero_cell(), zero_cell()};
        if (state <= states.last) ahead[j] = bits_as<Pair>(__ldcs(from_start + gap));
        if (state <= states.last && state >= states.first)
          behind[j].blank = bits_as<Cell>(from_end[-2 * gap]);
        if (state < states.last) behind[j].label = bits_as<Cell>(from_end[-2 * gap - 1]);
      }
#pragma unroll
      for (int j = 0; j < in_flight; ++j) {
        sums.blanks += share(ahead[j].blank, behind[j].blank);
        const int part = share(ahead[j].label, behind[j].label);
        if (part != 0) add(work.problem.label(n, first + j * Team::size()), part);
        sums.labels += part;
      }
    }
    return sums;
  }

  __device__ Sums add_wide_shares(const Work& work) const {
    const Band band = state_band(t, extent.frames, extent.labels);
    const auto* alpha = reinterpret_cast<const double*>(work.lattice.row(forward, n, t));
    const auto* beta = reinterpret_cast<const double*>(work.lattice.row(backward, n, t)) +
                       int64_t{2} * extent.labels;
    const auto for_each_state = [&](auto f) {
#pragma unroll 1
      for (int s = band.first + Team::rank(); s <= band.last; s += Team::size())
        f(s, alpha[s] + beta[-s]);
    };
    double highest = -infinity;
    for_each_state([&](int, double logarithm) { highest = fmax(highest, logarithm); });
    highest = Team::max(highest);
    double total = 0;
    for_each_state([&](int, double logarithm) { total += exp(logarithm - highest); });
    const double scale = Shares::whole / Team::sum(total);
    Sums sums;
    for_each_state([&](int s, double logarithm) {
      const int part = __double2int_rn(exp(logarithm - highest) * scale);
      if (s % 2 == 1) add(work.problem.label(n, s / 2), part);
      sums.labels += s % 2 * part;
      sums.blanks += (1 - s % 2) * part;
    });
    return sums;
  }
};

// One stretch of one frame. Does nothing unless the sample is as wide as `Wide` says.
template <class Scores, bool Wide>
__device__ void write_stretch(const Work& work, int t, int n, int first) {
  using Team = typename Scores::Team;
  alignas(16) __shared__ int all_bins[Team::per_block][Scores::classes];
  const Problem& problem = work.problem;
  const Extent extent = problem.extent(n);
  const double nll = work.lattice.nll[n];
  const float upstream = work.upstream[n * work.upstream_stride];
  const double log_total = work.lattice.log_total[n];
  if (work.lattice.wide[n] != Wide) return;
  int* bins = all_bins[Team::slot()];

  const int count = problem.classes - first;
  Scores row;
  if (t >= extent.frames || !isfinite(nll)) {
    const float filler = t < extent.frames && isnan(nll) && upstream != 0 ? NAN : 0;
    row.for_each([&](float& value, int) { value = filler; });
  } else {
    // Log-probabilities have no softmax term: theirs is loaded as -inf.
    row.load(problem.scores, problem.row_offset(t, n) + first * problem.class_stride,
             problem.class_stride, problem.type, problem.from_logits ? count : 0);
    if (Wide) Team::sync();  // the bins have been read
    const Norm norm = work.lattice.norm(n, t);
    const int total =
        Posterior<Scores>{t, n, first, extent, bins}.template gather<Wide>(work, log_total);
    const float per_share = __frcp_rn(static_cast<float>(total));
    const float scale = __frcp_rn(norm.sum);
    row.for_each([&](float& value, int i) {
      value = upstream *
              (softmax_exp(value - norm.peak) * scale - static_cast<float>(bins[i]) * per_share);
    });
  }
  row.store(work.gradient,
            (t - problem.first_frame) * work.frame_stride + n * work.sample_stride + first,
            problem.type, count);
}

template <class Scores>
__global__ void __launch_bounds__(block_threads, Scores::quads > 5 ? 3 : 4)
    write_gradient(const __grid_constant__ Work work) {
  await_turn();
  const auto stretches = static_cast<unsigned>(ceil_div(work.problem.classes, Scores::classes));
  const int64_t row =
      int64_t{blockIdx.x / stretches} * Scores::Team::per_block + Scores::Team::slot();
  if (row >= work.rows) return;
  // From the last row back, since the forward has left the last rows' logits in the cache.
  const auto [t, n] = frame_and_sample(work.lattice, work.rows - 1 - row);
  write_stretch<Scores, false>(work, t, n,
                               static_cast<int>(blockIdx.x % stretches) * Scores::classes);
}

// A block for each sample. It is a kernel of its own so that its registers do not slow the other.
__global__ void __launch_bounds__(block_threads)
    write_wide_gradient(const __grid_constant__ Work work) {
  await_turn();
  const int n = static_cast<int>(blockIdx.x);
  using Scores = Stretch<warp_size, 2, Format::any, true>;
  if (!work.lattice.wide[n]) return;
  for (int t = work.lattice.begin + Warp::slot(); t < work.lattice.end; t += Warp::per_block) {
    for (int first = 0; first < work.problem.classes; first += Scores::classes) {
      write_stretch<Scores, true>(work, t, n, first);
    }
  }
}

void run_gradient(const call::CtcGradient& call) {
  const Work work{
      Problem(call.batch),         Lattice(call.batch, call.lattice),
      call.upstream.data<float>(), call.gradient.data(),
      call.upstream.stride(0),     call.gradient.stride(0),
      call.gradient.stride(1),     call.batch.samples() * (call.lattice.end - call.lattice.begin)};
  const Context& gpu = context(call.gradient.device());
  launch(gpu, write_wide_gradient, work.problem.samples, block_threads, work);
  // Unlike the softmax's sum, the gradient is the same for any group, so a long target takes a
  // warp.
  const int width = std::max(work.problem.classes, std::min(work.problem.max_labels / 8, 256));
  with_stretch<false>(width, format_of(call.batch.scores), [&]<class Scores>(Scores) {
    launch(gpu, write_gradient<Scores>,
           ceil_div(work.rows, Scores::Team::per_block) *
               ceil_div(work.problem.classes, Scores::classes),
           block_threads, work);
  });
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::CtcGradient>() = {run_gradient, needs_narrow_scores};
});

}  // namespace reel::cuda
