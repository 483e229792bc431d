// CTC's gradient, bound by bytes: it reads alpha, beta and the logits once, and writes each element
// once. Frames are independent, and the threads share runs of them.
#include <algorithm>
#include <cmath>
#include <reel/backends/cpu/losses/ctc_support.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/losses/ctc_gradient.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/losses/ctc_cell-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using namespace ctc;

constexpr int frames_per_task = 128;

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
        classes_(2 * extent_.labels + 1),
        bins_(problem.classes),
        converted_(problem.classes),
        result_(problem.classes) {
    for (int s = 0; s <= 2 * extent_.labels; ++s) classes_[s] = problem.class_of(n, s);
  }

  void write(int t) {
    const Array& gradient = call_.gradient;
    const DType type = gradient.dtype();
    const int64_t at =
        (t - problem_.first_frame) * gradient.strides()[0] + n_ * gradient.strides()[1];
    std::byte* row = gradient.data() + at * size_of(type);
    float* out = type == DType::float32 ? reinterpret_cast<float*>(row) : result_.data();
    if (t + 1 < extent_.frames) {
      if (problem_.from_logits) prefetch_scores(problem_, t + 1, n_);
      prefetch_row(row + gradient.strides()[0] * size_of(type), problem_.classes * size_of(type));
    }
    const double nll = lattice_.nll[n_];
    if (t >= extent_.frames || !std::isfinite(nll)) {
      const bool poisoned = t < extent_.frames && std::isnan(nll) && upstream_ != 0;
      std::fill_n(out, problem_.classes, poisoned ? NAN : 0.F);
    } else {
      combine(t, lattice_.wide[n_] ? add_wide_shares(t) : add_shares(t), out);
    }
    if (type != DType::float32) lanes()[type].store(row, out, {1, problem_.classes, 0, 1});
  }

 private:
  // Adds each state's share to its class's bin, and returns the sum of all.
  int add_shares(int t) {
    const Band band = state_band(t, extent_.frames, extent_.labels);
    const Cell* alpha = lattice_.row(forward, n_, t);
    const Cell* beta = lattice_.row(backward, n_, t) + int64_t{2} * extent_.labels;
    const Shares shares(lattice_.log_total[n_]);
    int* HWY_RESTRICT bins = bins_.data();
    const int* classes = classes_.data();
    int total = 0;
    int64_t s = band.first;
    for (; s + width - 1 <= band.last; s += width) {
      __builtin_prefetch(alpha + lattice_.row_cells + s);  // the next frame's
      __builtin_prefetch(beta + lattice_.row_cells - s);
      const IntVector parts =
          shares_of(shares, load_cells(alpha + s), reversed(load_cells(beta - s - width + 1)));
      // Nearly all shares are 0, away from the likely alignments.
      if (hn::AllTrue(Ints(), hn::Eq(parts, splat(0)))) continue;
      int part[width];
      hn::StoreU(parts, Ints(), part);
      for (int64_t k = 0; k < width; ++k) {
        bins[classes[s + k]] += part[k];
        total += part[k];
      }
    }
    for (; s <= band.last; ++s) {
      const int part = shares(alpha[s], beta[-s]);
      bins[classes[s]] += part;
      total += part;
    }
    return total;
  }

  int add_wide_shares(int t) {
    const Band band = state_band(t, extent_.frames, extent_.labels);
    const auto* alpha = reinterpret_cast<const double*>(lattice_.row(forward, n_, t));
    const auto* beta = reinterpret_cast<const double*>(lattice_.row(backward, n_, t)) +
                       int64_t{2} * extent_.labels;
    double highest = -infinity;
    double sum = 0;
    for (int s = band.first; s <= band.last; ++s) highest = std::max(highest, alpha[s] + beta[-s]);
    for (int s = band.first; s <= band.last; ++s) sum += std::exp(alpha[s] + beta[-s] - highest);
    int total = 0;
    for (int s = band.first; s <= band.last; ++s) {
      const auto part = static_cast<int>(
          std::rint(std::exp(alpha[s] + beta[-s] - highest) / sum * Shares::whole));
      bins_[classes_[s]] += part;
      total += part;
    }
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
  std::vector<int> classes_, bins_;
  std::vector<float> converted_, result_;
};

void write_gradient(const call::CtcGradient& call) {
  const Problem problem(call.batch);
  const Lattice lattice(call.batch, call.lattice);
  const int64_t runs = ceil_div(lattice.end - lattice.begin, frames_per_task);
  // From the last sample back, since the recursions have left the last ones' rows in the cache.
  parallel_each(problem.samples * runs,
                int64_t{frames_per_task} * (problem.classes + lattice.row_cells),
                [&](int64_t task) HWY_ATTR {
                  Gradient gradient(call, problem, lattice,
                                    problem.samples - 1 - static_cast<int>(task / runs));
                  const int first = lattice.begin + static_cast<int>(task % runs) * frames_per_task;
                  const int end = std::min(first + frames_per_task, lattice.end);
                  for (int t = first; t < end; ++t) gradient.write(t);
                });
}

void install(Table& table) {
  table.entry<call::CtcGradient>() = {write_gradient, needs_narrow_scores};
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
