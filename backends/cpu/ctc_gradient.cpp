// CTC's gradient, bound by bytes: it reads alpha, beta and the logits once, and writes each element
// once. Frames are independent, and the threads share runs of them.
#include <algorithm>
#include <cmath>
#include <reel/backends/cpu/backend.hpp>
#include <reel/backends/cpu/ctc_support.hpp>
#include <reel/backends/cpu/parallel.hpp>
#include <reel/backends/shared/support.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/ctc_gradient.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using namespace ctc;

constexpr int frames_per_task = 64;

HWY_INLINE Cell cell_of(uint64_t word) {
  return {bits_as<float>(static_cast<uint32_t>(word)), static_cast<int>(word >> 32)};
}

// The frames of one sample.
class Gradient {
 public:
  Gradient(const call::CtcGradient& call, const Problem& problem, const Lattice& lattice, int n)
      : call_(call),
        problem_(problem),
        lattice_(lattice),
        extent_(problem.extent(n)),
        n_(n),
        upstream_(call.upstream.data<float>()[n * call.upstream.stride(0)]),
        labels_(extent_.labels),
        shares_(2 * extent_.labels + 2),
        bins_(problem.classes),
        converted_(problem.classes),
        result_(problem.classes) {
    for (int i = 0; i < extent_.labels; ++i) labels_[i] = problem.label(n, i);
  }

  void write(int t) {
    const Array& gradient = call_.gradient;
    const DType type = gradient.dtype();
    std::byte* row =
        gradient.data() + (t * gradient.strides()[0] + n_ * gradient.strides()[1]) * size_of(type);
    float* out = type == DType::float32 ? reinterpret_cast<float*>(row) : result_.data();
    const double nll = lattice_.nll[n_];
    if (t >= extent_.frames || !std::isfinite(nll)) {
      std::fill_n(out, problem_.classes, t < extent_.frames && std::isnan(nll) ? NAN : 0.F);
    } else {
      combine(t, gather_posterior(t), out);
    }
    if (type != DType::float32) lanes()[type].store(row, out, {1, problem_.classes, 0, 1});
  }

 private:
  void find_shares(int t, Band band) {
    const auto* alpha = reinterpret_cast<const uint64_t*>(lattice_.row(forward, n_, t));
    const auto* beta = reinterpret_cast<const uint64_t*>(lattice_.row(backward, n_, t)) +
                       int64_t{2} * extent_.labels;
    int* HWY_RESTRICT shares = shares_.data();
    if (!lattice_.wide[n_]) {
      const Shares share(lattice_.log_total[n_]);
      for (int64_t s = band.first; s <= band.last; ++s) {
        shares[s] = share(cell_of(alpha[s]), cell_of(beta[-s]));
      }
      return;
    }
    const auto logarithm = [&](int s) {
      return bits_as<double>(alpha[s]) + bits_as<double>(beta[-s]);
    };
    double highest = -infinity;
    double total = 0;
    for (int s = band.first; s <= band.last; ++s) highest = std::max(highest, logarithm(s));
    for (int s = band.first; s <= band.last; ++s) total += std::exp(logarithm(s) - highest);
    for (int s = band.first; s <= band.last; ++s) {
      shares[s] =
          static_cast<int>(std::rint(std::exp(logarithm(s) - highest) / total * Shares::whole));
    }
  }

  // Adds each state's share to its class's bin, and returns the sum of all.
  int gather_posterior(int t) {
    const Band band = state_band(t, extent_.frames, extent_.labels);
    find_shares(t, band);
    // Nearly all shares are 0, away from the likely alignments, and runs of those are skipped.
    constexpr int run = 32;
    const int* shares = shares_.data();
    int total = 0;
    int labelled = 0;
    for (int first = band.first; first <= band.last; first += run) {
      const int end = std::min(first + run, band.last + 1);
      int sum = 0;
      for (int s = first; s < end; ++s) sum += shares[s];
      total += sum;
      for (int s = first | 1; sum != 0 && s < end; s += 2) {
        bins_[labels_[s / 2]] += shares[s];
        labelled += shares[s];
      }
    }
    bins_[problem_.blank] = total - labelled;
    return total;
  }

  // Writes a row of the gradient, and empties the bins.
  void combine(int t, int total, float* HWY_RESTRICT out) {
    const int classes = problem_.classes;
    const float upstream = upstream_;
    const float per_share = 1 / static_cast<float>(total);
    int* HWY_RESTRICT bins = bins_.data();
    if (problem_.from_logits) {
      const float* scores = frame_scores(problem_, t, n_, converted_.data());
      const float peak = lattice_.norm(n_, t).peak;
      const float scale = 1 / lattice_.norm(n_, t).sum;
      for (int c = 0; c < classes; ++c) {
        const float posterior = static_cast<float>(bins[c]) * per_share;
        out[c] = upstream * (softmax_exp(scores[c] - peak) * scale - posterior);
        bins[c] = 0;
      }
    } else {
      for (int c = 0; c < classes; ++c) {
        out[c] = upstream * (static_cast<float>(-bins[c]) * per_share);
        bins[c] = 0;
      }
    }
  }

  const call::CtcGradient& call_;
  const Problem& problem_;
  const Lattice& lattice_;
  Extent extent_;
  int n_;
  float upstream_;
  std::vector<int> labels_, shares_, bins_;
  std::vector<float> converted_, result_;
};

void write_gradient(const call::CtcGradient& call) {
  const Problem problem(call.batch);
  const Lattice lattice(call.batch, call.lattice);
  const int64_t samples = problem.samples;
  parallel_each(
      samples * ceil_div(lattice.end - lattice.begin, frames_per_task),
      int64_t{frames_per_task} * (problem.classes + lattice.row_cells), [&](int64_t task) HWY_ATTR {
        Gradient gradient(call, problem, lattice, static_cast<int>(task % samples));
        const int first = lattice.begin + static_cast<int>(task / samples) * frames_per_task;
        const int end = std::min(first + frames_per_task, lattice.end);
        for (int t = first; t < end; ++t) gradient.write(t);
      });
}

void install(Table& table) {
  table.entry<call::CtcGradient>() = {write_gradient, has_narrow_scores};
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
void install_ctc_gradient(Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); }
}  // namespace reel::cpu
#endif
