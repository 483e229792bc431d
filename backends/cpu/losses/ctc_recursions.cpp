// CTC's recursions, in two sweeps. The first reads each frame's scores once, for its norm and its
// emissions, and is bound by the softmax's arithmetic. The second gives each direction of each
// sample to a thread, with vectors along the labels; on long input it is bound by writing the rows.
#include <hwy/cache_control.h>

#include <algorithm>
#include <cmath>
#include <reel/backends/cpu/losses/ctc_support.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/ctc_wide.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/losses/ctc_recursions.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/losses/ctc_cell-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using namespace ctc;

constexpr int frames_per_task = 64;
// Alpha and beta of more cells each would leave the cache before they are read, so they bypass it.
constexpr int64_t most_cached_cells = 2 << 20;

// One row for each frame of the lattice.
struct Emissions {
  Cell* cells;
  int columns, begin, frames;

  Cell* row(int n, int t) const { return cells + (int64_t{n} * frames + t - begin) * columns; }
};

Norm norm_of(const float* scores, int classes, bool from_logits, float* HWY_RESTRICT spare) {
  const float peak = max_of(scores, classes);
  if (peak == -INFINITY) return {0, 1};
  if (!(peak < INFINITY)) return {NAN, NAN};
  if (!from_logits) return {peak, 1};
  for (int c = 0; c < classes; ++c) spare[c] = softmax_exp(scores[c] - peak);
  return {peak, sum_of(spare, classes)};
}

void emit(const Problem& problem, const Lattice& lattice, const Emissions& emissions, int n,
          int first) {
  const Extent extent = problem.extent(n);
  const int last = std::min({first + frames_per_task, lattice.end, extent.frames});
  if (first >= last) return;
  const int columns = problem.used_columns(extent);
  std::vector<int> classes(columns);
  for (int k = 0; k < columns; ++k) classes[k] = problem.column_class(n, k);
  std::vector<float> converted(problem.classes);
  std::vector<float> spare(problem.classes);
  for (int t = first; t < last; ++t) {
    if (t + 2 < last) prefetch_scores(problem, t + 2, n);
    const float* scores = frame_scores(problem, t, n, converted.data());
    if (!lattice.resume) {
      lattice.norm(n, t) = norm_of(scores, problem.classes, problem.from_logits, spare.data());
    }
    if (!problem.columns_are_classes()) {
      for (int k = 0; k < columns; ++k) spare[k] = scores[classes[k]];
      scores = spare.data();
    }
    const float peak = lattice.norm(n, t).peak;
    auto* HWY_RESTRICT words = reinterpret_cast<int32_t*>(emissions.row(n, t));
    for (int64_t k = 0; k < columns; ++k) {
      const Cell cell = emission(scores[k], peak);
      words[2 * k] = bits_as<int32_t>(cell.mantissa);
      words[2 * k + 1] = cell.exponent;
    }
  }
}

// Cells with their mantissas and their exponents apart, as vectors want them.
struct Plane {
  float* mantissas;
  int* exponents;

  Cell get(int i) const { return {mantissas[i], exponents[i]}; }
  void set(int i, Cell cell) const {
    mantissas[i] = cell.mantissa;
    exponents[i] = cell.exponent;
  }
  HWY_INLINE Cells read(int64_t i) const {
    return {load(mantissas + i), hn::LoadU(Ints(), exponents + i)};
  }
  HWY_INLINE void write(int64_t i, Cells cells) const {
    store(cells.mantissas, mantissas + i);
    hn::StoreU(cells.exponents, Ints(), exponents + i);
  }
};

static_assert(2 * width <= 32, "a vector of pairs must fit in a row's padding");

enum class Keep { nothing, alpha, beta };

// One direction of one sample.
class Recursion {
 public:
  Recursion(const Problem& problem, const Lattice& lattice, const Emissions& emissions, int n,
            int direction)
      : lattice_(lattice),
        emissions_(emissions),
        extent_(problem.extent(n)),
        n_(n),
        direction_(direction),
        blank_column_(problem.blank_column()),
        pitch_(round_up(extent_.labels + 1, width) + width),
        columns_(pitch_, blank_column_),
        repeats_(pitch_),
        emitted_(pitch_, zero_cell()),
        mantissas_(3 * pitch_, zero_cell().mantissa),
        exponents_(3 * pitch_, zero_cell().exponent) {
    const auto position = [&](int i) { return direction == forward ? i : extent_.labels - 1 - i; };
    for (int i = 0; i < extent_.labels; ++i) {
      columns_[i] = problem.label_column(n, position(i));
      const bool repeats =
          i > 0 && problem.label(n, position(i)) == problem.label(n, position(i - 1));
      repeats_[i] = repeats ? -1 : 0;
    }
  }

  // Returns the logarithm of the total, if the steps go to the end.
  double run() {
    const Band steps = lattice_.steps(direction_, extent_);
    if (steps.first > steps.last || extent_.labels > extent_.frames) return -infinity;
    start(steps.first);
    for (int step = steps.first; step <= steps.last; ++step) {
      const int t = frame_at(direction_, step, extent_);
      const Band band = pair_band(step, extent_.frames, extent_.labels);
      Cell* row = lattice_.row(direction_, n_, t);
      if (row == nullptr) {
        advance<Keep::nothing>(t, band, row);
      } else if (direction_ == forward) {
        advance<Keep::alpha>(t, band, row);
      } else {
        advance<Keep::beta>(t, band, row);
      }
      Cell* checkpoint = lattice_.checkpoint_after(direction_, n_, t, extent_);
      if (checkpoint != nullptr || (step - steps.first + 1) % frames_per_rescale == 0)
        rescale(band);
      for (int i = band.first; checkpoint != nullptr && i <= band.last; ++i) {
        checkpoint[int64_t{2} * i] = blanks_.get(i);
        checkpoint[int64_t{2} * i + 1] = labels_.get(i);
      }
    }
    hwy::FlushStream();
    return trusted_log(blanks_.get(extent_.labels) + labels_.get(extent_.labels - 1));
  }

 private:
  // Position -1 of a plane stays 0, as the label before the first.
  Plane plane(int i) { return {&mantissas_[i * pitch_ + width], &exponents_[i * pitch_ + width]}; }

  void start(int step) {
    if (step == 0) return blanks_.set(0, one_cell());
    const Cell* entry = lattice_.entry(direction_, n_);
    const Band band = pair_band(step - 1, extent_.frames, extent_.labels);
    for (int i = band.first; i <= band.last; ++i) {
      blanks_.set(i, entry[int64_t{2} * i]);
      labels_.set(i, entry[int64_t{2} * i + 1]);
    }
  }

  // As `ctc::arrivals`, in whole vectors. What is outside the band never flows into it.
  template <Keep keep>
  void advance(int t, Band band, Cell* row) {
    const int64_t first = band.first / width * width;
    const int64_t end = round_up(band.last + 1, width);
    const Cell* emissions = emissions_.row(n_, t);
    const int* columns = columns_.data();
    Cell* HWY_RESTRICT emitted = emitted_.data();
    for (int64_t i = first; i < end; i += width) {
      for (int64_t k = 0; k < width; ++k) emitted[i + k] = emissions[columns[i + k]];
    }

    const Cells blank_emission = splat(emissions[blank_column_]);
    const Plane blanks = blanks_;
    const Plane before = labels_;
    const Plane after = next_labels_;
    const int* repeats = repeats_.data();
    const bool streams =
        int64_t{lattice_.samples} * (lattice_.end - lattice_.begin) * lattice_.row_cells >
        most_cached_cells;

    for (int64_t i = first; i < end; i += width) {
      const Cells old_blank = blanks.read(i);
      const Cells to_blank = plus(old_blank, before.read(i - 1));
      const Cells to_label =
          plus(before.read(i), choose(hn::LoadU(Ints(), repeats + i), old_blank, to_blank));
      const Cells blank = times(to_blank, blank_emission);
      const Cells label = times(to_label, load_cells(emitted + i));
      blanks.write(i, blank);
      after.write(i, label);
      if constexpr (keep != Keep::nothing) {
        const Cells kept_blank = keep == Keep::alpha ? blank : to_blank;
        const Cells kept_label = keep == Keep::alpha ? label : to_label;
        if (streams) {
          stream_pairs(kept_blank, kept_label, row + 2 * i);
        } else {
          store_pairs(kept_blank, kept_label, row + 2 * i);
        }
      }
    }
    std::swap(labels_, next_labels_);
  }

  void rescale(Band band) {
    for (const Plane plane : {blanks_, labels_}) {
      for (int64_t i = band.first / width * width; i <= band.last; i += width) {
        plane.write(i, rescaled(plane.read(i)));
      }
    }
  }

  const Lattice& lattice_;
  const Emissions& emissions_;
  Extent extent_;
  int n_, direction_, blank_column_;
  int64_t pitch_;
  std::vector<int> columns_, repeats_;
  std::vector<Cell> emitted_;
  std::vector<float> mantissas_;
  std::vector<int> exponents_;
  Plane blanks_ = plane(0), labels_ = plane(1), next_labels_ = plane(2);
};

void finish_sample(const Problem& problem, const Lattice& lattice, int n, double log_total) {
  std::vector<double> scratch(int64_t{2} * lattice.row_cells);
  if (lattice.resume) {
    if (lattice.wide[n]) resume_wide(OneThread(), problem, lattice, n, scratch.data());
    return;
  }
  if (!lattice.settles(problem.extent(n))) return;
  double normalisers = 0;
  const int frames = problem.extent(n).frames;
  for (int t = 0; t < frames; ++t) normalisers += log_normaliser(problem, lattice.norm(n, t));
  settle(OneThread(), problem, lattice, n, normalisers, log_total, scratch.data());
}

void run_recursions(const call::CtcRecursions& call) {
  const Problem problem(call.batch);
  const Lattice lattice(call);
  if (!lattice.resume && lattice.begin == 0) check_targets(problem);
  const int frames = lattice.end - lattice.begin;
  const Emissions emissions{call.workspace.data<Cell>(), problem.columns(), lattice.begin, frames};

  const int64_t samples = problem.samples;
  parallel_each(samples * ceil_div(frames, frames_per_task),
                int64_t{frames_per_task} * problem.classes, [&](int64_t task) HWY_ATTR {
                  emit(problem, lattice, emissions, static_cast<int>(task % samples),
                       lattice.begin + static_cast<int>(task / samples) * frames_per_task);
                });

  std::vector<double> log_totals(samples);
  const int directions = lattice.directions();
  parallel_each(
      samples * directions, int64_t{frames} * lattice.row_cells, [&](int64_t task) HWY_ATTR {
        const auto n = static_cast<int>(task / directions);
        const auto direction = static_cast<int>(task % directions);
        if (lattice.resume && lattice.wide[n]) return;
        const double log_total = Recursion(problem, lattice, emissions, n, direction).run();
        if (direction == forward) log_totals[n] = log_total;
      });

  parallel_each(samples, int64_t{frames} * 8, [&](int64_t n) HWY_ATTR {
    finish_sample(problem, lattice, static_cast<int>(n), log_totals[n]);
  });
}

int64_t emission_bytes(const call::CtcRecursions& call) {
  return call.batch.samples() * (call.lattice.end - call.lattice.begin) *
         Problem(call.batch).columns() * int64_t{sizeof(Cell)};
}

void install(Table& table) {
  table.entry<call::CtcRecursions>() = {run_recursions, needs_narrow_scores, emission_bytes};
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
