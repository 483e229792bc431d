// CTC's recursions, in two sweeps. The first reads each frame's scores once, for its norm and its
// emissions, and is bound by the softmax's arithmetic. The second gives each direction of each
// sample to a thread, with vectors along the labels; on long input it is bound by writing the rows.
#include <algorithm>
#include <cmath>
#include <reel/backends/cpu/backend.hpp>
#include <reel/backends/cpu/ctc_support.hpp>
#include <reel/backends/cpu/parallel.hpp>
#include <reel/backends/shared/ctc_wide.hpp>
#include <reel/backends/shared/support.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/ctc_recursions.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using namespace ctc;

constexpr int frames_per_task = 64;

// One row for each frame of the lattice: the mantissas of its columns, then their exponents.
struct Emissions {
  int32_t* words;
  int columns, begin, frames;

  int32_t* row(int n, int t) const {
    return words + (int64_t{n} * frames + t - begin) * 2 * columns;
  }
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
    const float* scores = frame_scores(problem, t, n, converted.data());
    if (!lattice.resume) {
      lattice.norm(n, t) = norm_of(scores, problem.classes, problem.from_logits, spare.data());
    }
    if (!problem.columns_are_classes()) {
      for (int k = 0; k < columns; ++k) spare[k] = scores[classes[k]];
      scores = spare.data();
    }
    const float peak = lattice.norm(n, t).peak;
    int32_t* HWY_RESTRICT mantissas = emissions.row(n, t);
    int32_t* HWY_RESTRICT exponents = mantissas + emissions.columns;
    for (int k = 0; k < columns; ++k) {
      const Cell cell = emission(scores[k], peak);
      mantissas[k] = bits_as<int32_t>(cell.mantissa);
      exponents[k] = cell.exponent;
    }
  }
}

// Cells with their mantissas and their exponents apart, as vectors want them.
struct Plane {
  float* mantissas;
  int* exponents;

  HWY_INLINE Cell get(int i) const { return {mantissas[i], exponents[i]}; }
  HWY_INLINE void set(int i, Cell cell) const {
    mantissas[i] = cell.mantissa;
    exponents[i] = cell.exponent;
  }
};

HWY_INLINE void put(int32_t* row, int64_t i, Pair pair) {
  row[4 * i] = bits_as<int32_t>(pair.blank.mantissa);
  row[4 * i + 1] = pair.blank.exponent;
  row[4 * i + 2] = bits_as<int32_t>(pair.label.mantissa);
  row[4 * i + 3] = pair.label.exponent;
}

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
        pitch_(extent_.labels + 2 + width),
        columns_(pitch_, blank_column_),
        repeats_(pitch_),
        mantissas_(3 * pitch_, zero_cell().mantissa),
        exponents_(3 * pitch_, zero_cell().exponent) {
    const auto position = [&](int i) { return direction == forward ? i : extent_.labels - 1 - i; };
    for (int i = 0; i < extent_.labels; ++i) {
      columns_[i] = problem.label_column(n, position(i));
      repeats_[i] = i > 0 && problem.label(n, position(i)) == problem.label(n, position(i - 1));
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
      auto* row = reinterpret_cast<int32_t*>(lattice_.row(direction_, n_, t));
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
        put(reinterpret_cast<int32_t*>(checkpoint), i, {blanks_.get(i), labels_.get(i)});
      }
    }
    return trusted_log(blanks_.get(extent_.labels) + labels_.get(extent_.labels - 1));
  }

 private:
  // Position -1 of a plane stays 0, as the label before the first.
  Plane plane(int i) { return {&mantissas_[i * pitch_ + 1], &exponents_[i * pitch_ + 1]}; }

  void start(int step) {
    if (step == 0) return blanks_.set(0, one_cell());
    const Cell* entry = lattice_.entry(direction_, n_);
    const Band band = pair_band(step - 1, extent_.frames, extent_.labels);
    for (int i = band.first; i <= band.last; ++i) {
      blanks_.set(i, entry[int64_t{2} * i]);
      labels_.set(i, entry[int64_t{2} * i + 1]);
    }
  }

  template <Keep keep>
  void advance(int t, Band band, int32_t* row) {
    const int32_t* mantissas = emissions_.row(n_, t);
    const int32_t* exponents = mantissas + emissions_.columns;
    const Cell blank{bits_as<float>(mantissas[blank_column_]), exponents[blank_column_]};
    const Plane blanks = blanks_;
    const Plane before = labels_;
    const Plane after = next_labels_;
    const int* columns = columns_.data();
    const int* repeats = repeats_.data();
    REEL_INDEPENDENT
    for (int i = band.first; i <= band.last; ++i) {
      const Cell label{bits_as<float>(mantissas[columns[i]]), exponents[columns[i]]};
      const Pair in = arrivals({blanks.get(i), before.get(i)}, before.get(i - 1), repeats[i] != 0);
      const Pair out{in.blank * blank, in.label * label};
      blanks.set(i, out.blank);
      after.set(i, out.label);
      if constexpr (keep != Keep::nothing) put(row, i, keep == Keep::alpha ? out : in);
    }
    std::swap(labels_, next_labels_);
  }

  void rescale(Band band) {
    for (const Plane plane : {blanks_, labels_}) {
      REEL_INDEPENDENT
      for (int i = band.first; i <= band.last; ++i) plane.set(i, rescaled(plane.get(i)));
    }
  }

  const Lattice& lattice_;
  const Emissions& emissions_;
  Extent extent_;
  int n_, direction_, blank_column_;
  int64_t pitch_;
  std::vector<int> columns_, repeats_;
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
  double normalisers = 0;
  const int frames = problem.extent(n).frames;
  for (int t = 0; t < frames; ++t) normalisers += log_normaliser(problem, lattice.norm(n, t));
  settle(OneThread(), problem, lattice, n, normalisers, log_total, scratch.data());
}

void run_recursions(const call::CtcRecursions& call) {
  const Problem problem(call.batch);
  const Lattice lattice(call);
  if (!lattice.resume) check_targets(problem);
  const int frames = lattice.end - lattice.begin;
  const Emissions emissions{call.workspace.data<int32_t>(), problem.columns(), lattice.begin,
                            frames};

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
  table.entry<call::CtcRecursions>() = {run_recursions, has_narrow_scores, emission_bytes};
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
void install_ctc_recursions(Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); }
}  // namespace reel::cpu
#endif
