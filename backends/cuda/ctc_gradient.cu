// CTC's gradient, bound by bytes: it reads alpha, beta and the logits once, and writes each element
// once. A group of threads takes a frame. It adds the states' shares into a bin for each class in
// shared memory, with integer atomics, whose order cannot change the sum.
#include <reel/backends/cuda/ctc_stretch.cuh>
#include <reel/backends/shared/support.hpp>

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

  const Work& work;
  int t, n, first_class;
  Extent extent;
  double log_total;
  bool wide;
  int* bins;

  // Fills the bins, and returns the sum of all shares.
  __device__ int gather() const {
    for (int q = 0; q < Scores::quads; ++q) {
      reinterpret_cast<int4*>(bins)[q * Team::size() + Team::rank()] = {};
    }
    Team::sync();
    int blanks = 0;
    int labels = 0;
    if (wide) {
      add_wide_shares(blanks, labels);
    } else {
      add_shares(blanks, labels);
    }
    add(work.problem.blank, blanks);
    const int total = Team::sum(blanks + labels);
    Team::sync();
    return total;
  }

  __device__ void add(int c, int share) const {
    if (share != 0 && c >= first_class && c < first_class + Scores::classes) {
      atomicAdd(bins + c - first_class, share);
    }
  }

  __device__ void add_shares(int& blanks, int& labels) const {
    constexpr int in_flight = Team::size() > warp_size ? 1 : Scores::quads > 2 ? 2 : 4;
    const Band pairs = pair_band(t, extent.frames, extent.labels);
    const Band states = state_band(t, extent.frames, extent.labels);
    const auto* alpha = reinterpret_cast<const int4*>(work.lattice.row(forward, n, t));
    const Cell* beta = work.lattice.row(backward, n, t) + 2 * extent.labels;
    const Shares share(log_total);
#pragma unroll 1
    for (int first = pairs.first + Team::rank(); first <= pairs.last;
         first += in_flight * Team::size()) {
      Pair ahead[in_flight];
      Pair behind[in_flight];
#pragma unroll
      for (int j = 0; j < in_flight; ++j) {
        const int i = first + j * Team::size();
        ahead[j] = behind[j] = {zero_cell(), zero_cell()};
        if (i > pairs.last) continue;
        ahead[j] = bits_as<Pair>(__ldcs(alpha + i));
        if (2 * i >= states.first) behind[j].blank = beta[-2 * i];
        if (2 * i < states.last) behind[j].label = beta[-2 * i - 1];
      }
#pragma unroll
      for (int j = 0; j < in_flight; ++j) {
        blanks += share(ahead[j].blank, behind[j].blank);
        const int part = share(ahead[j].label, behind[j].label);
        if (part != 0) add(work.problem.label(n, first + j * Team::size()), part);
        labels += part;
      }
    }
  }

  __device__ void add_wide_shares(int& blanks, int& labels) const {
    const Band band = state_band(t, extent.frames, extent.labels);
    const auto* alpha = reinterpret_cast<const double*>(work.lattice.row(forward, n, t));
    const auto* beta =
        reinterpret_cast<const double*>(work.lattice.row(backward, n, t)) + 2 * extent.labels;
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
    total = Team::sum(total);
    for_each_state([&](int s, double logarithm) {
      const int part = __double2int_rn(exp(logarithm - highest) / total * Shares::whole);
      if (s % 2 == 1) add(work.problem.label(n, s / 2), part);
      (s % 2 == 1 ? labels : blanks) += part;
    });
  }
};

template <class Scores>
__global__ void __launch_bounds__(block_threads, Scores::quads > 5 ? 3 : 4)
    write_gradient(const __grid_constant__ Work work) {
  using Team = typename Scores::Team;
  __shared__ alignas(16) int all_bins[Team::per_block][Scores::classes];
  if (Team::index() >= work.rows) return;
  const Problem& problem = work.problem;
  // From the last row back, since the forward has left the last rows' logits in the cache.
  const auto [t, n] = frame_and_sample(work.lattice, work.rows - 1 - Team::index());
  const Extent extent = problem.extent(n);
  const double nll = work.lattice.nll[n];
  const float upstream = work.upstream[n * work.upstream_stride];
  const double log_total = work.lattice.log_total[n];
  const bool wide = work.lattice.wide[n];
  int* bins = all_bins[Team::slot()];

#pragma unroll 1
  for (int first = 0; first < problem.classes; first += Scores::classes) {
    const int count = problem.classes - first;
    Scores row;
    if (t >= extent.frames || !isfinite(nll)) {
      const float filler = t < extent.frames && isnan(nll) ? NAN : 0;
      row.for_each([&](float& value, int) { value = filler; });
    } else {
      // Log-probabilities have no softmax term: theirs is loaded as -inf.
      row.load(problem.scores, problem.row_offset(t, n) + first * problem.class_stride,
               problem.class_stride, problem.type, problem.from_logits ? count : 0);
      if (first > 0) Team::sync();  // the bins have been read
      const Norm norm = work.lattice.norm(n, t);
      const int total =
          Posterior<Scores>{work, t, n, first, extent, log_total, wide, bins}.gather();
      const float per_share = 1 / static_cast<float>(total);
      const float scale = 1 / norm.sum;
      row.for_each([&](float& value, int i) {
        value = upstream *
                (__expf(value - norm.peak) * scale - static_cast<float>(bins[i]) * per_share);
      });
    }
    row.store(work.gradient, t * work.frame_stride + n * work.sample_stride + first, problem.type,
              count);
  }
}

void run_gradient(const call::CtcGradient& call) {
  const Work work{
      Problem(call.batch),         Lattice(call.batch, call.lattice),
      call.upstream.data<float>(), call.gradient.data(),
      call.upstream.stride(0),     call.gradient.stride(0),
      call.gradient.stride(1),     call.batch.samples() * (call.lattice.end - call.lattice.begin)};
  // Unlike the softmax's sum, the gradient is the same for any group, so a long target takes a
  // warp.
  const int width = std::max(work.problem.classes, std::min(work.problem.max_labels / 8, 256));
  with_stretch<false>(width, format_of(call.batch.scores), [&]<class Scores>(Scores) {
    launch(context(call.gradient.device()), write_gradient<Scores>,
           ceil_div(work.rows, Scores::Team::per_block), block_threads, work);
  });
}

}  // namespace

void install_ctc_gradient(Table& table) {
  table.entry<call::CtcGradient>() = {run_gradient, has_narrow_scores};
}

}  // namespace reel::cuda
