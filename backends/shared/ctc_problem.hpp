// CTC's arguments as plain data that a kernel on either device can read.
#pragma once

#include <reel/backends/shared/ctc_cell.hpp>
#include <reel/core/dispatch/calls/ctc.hpp>
#include <reel/core/dispatch/fault.hpp>

namespace reel::ctc {

/// An int32 or int64 array of one or two axes.
class Indices {
 public:
  explicit Indices(const Array& array)
      : data_(array.data()),
        row_(array.stride(0)),
        column_(array.stride(-1)),
        narrow_(array.dtype() == DType::int32) {}

  REEL_SHARED int64_t operator()(int64_t row, int64_t column = 0) const {
    const int64_t at = row * row_ + column * column_;
    return narrow_ ? static_cast<const int32_t*>(data_)[at]
                   : static_cast<const int64_t*>(data_)[at];
  }

 private:
  const void* data_;
  int64_t row_, column_;
  bool narrow_;
};

/// The lengths of one sample. Bad ones read as 0, so that kernels stay in bounds.
struct Extent {
  int frames, labels;
};

/// A frame's entry in `call::CtcLattice::norms`.
struct alignas(8) Norm {
  float peak, sum;
};

struct Problem {
  const void* scores;
  int64_t frame_stride, sample_stride, class_stride;
  DType type;
  Indices targets, input_lengths, target_lengths;
  int frames, first_frame, samples, classes, max_labels, blank;
  bool from_logits;

  explicit Problem(const call::CtcBatch& batch)
      : scores(batch.scores.data()),
        frame_stride(batch.scores.stride(0)),
        sample_stride(batch.scores.stride(1)),
        class_stride(batch.scores.stride(2)),
        type(batch.scores.dtype()),
        targets(batch.targets),
        input_lengths(batch.input_lengths),
        target_lengths(batch.target_lengths),
        frames(static_cast<int>(batch.frames())),
        first_frame(static_cast<int>(batch.first_frame)),
        samples(static_cast<int>(batch.samples())),
        classes(static_cast<int>(batch.classes())),
        max_labels(static_cast<int>(batch.max_labels())),
        blank(static_cast<int>(batch.blank)),
        from_logits(batch.from_logits) {}

  REEL_SHARED Extent extent(int n) const {
    const int64_t live = input_lengths(n);
    const int64_t labels = target_lengths(n);
    if (live < 0 || live > frames || labels < 0 || labels > max_labels) return {0, 0};
    return {static_cast<int>(live), static_cast<int>(labels)};
  }

  /// A bad label reads as the blank.
  REEL_SHARED int label(int n, int i) const {
    const int64_t value = targets(n, i);
    return value >= 0 && value < classes ? static_cast<int>(value) : blank;
  }

  REEL_SHARED int class_of(int n, int state) const {
    return state % 2 == 0 ? blank : label(n, state / 2);
  }

  /// Whether a path may reach `state` from two states back.
  REEL_SHARED bool can_skip_to(int n, int state) const {
    return state % 2 == 1 && state > 1 && label(n, state / 2) != label(n, state / 2 - 1);
  }

  REEL_SHARED int64_t row_offset(int t, int n) const {
    return (t - first_frame) * frame_stride + n * sample_stride;
  }

  REEL_SHARED double score(int t, int n, int c) const {
    const int64_t at = row_offset(t, n) + c * class_stride;
    if (type == DType::float32) return static_cast<const float*>(scores)[at];
    if (type == DType::float64) return static_cast<const double*>(scores)[at];
    if (type == DType::float16) return static_cast<const Float16*>(scores)[at];
    return static_cast<const BFloat16*>(scores)[at];
  }

  /// Emissions are worked out once for each frame, as a row with a column for each class, or, if
  /// that is shorter, one for the blank and one for each label.
  REEL_SHARED bool columns_are_classes() const { return classes <= max_labels + 1; }
  REEL_SHARED int columns() const { return smaller(classes, max_labels + 1); }
  REEL_SHARED int blank_column() const { return columns_are_classes() ? blank : 0; }
  REEL_SHARED int label_column(int n, int i) const {
    return columns_are_classes() ? label(n, i) : i + 1;
  }
  REEL_SHARED int used_columns(Extent extent) const {
    return columns_are_classes() ? classes : extent.labels + 1;
  }
  REEL_SHARED int column_class(int n, int column) const {
    if (columns_are_classes()) return column;
    return column == 0 ? blank : label(n, column - 1);
  }

  REEL_SHARED Fault length_fault(int n) const {
    const int64_t live = input_lengths(n);
    const int64_t labels = target_lengths(n);
    if (live < 0 || live > frames) return {Fault::Kind::input_length, live, frames, n};
    if (labels < 0 || labels > max_labels) {
      return {Fault::Kind::target_length, labels, max_labels, n};
    }
    return {};
  }

  REEL_SHARED Fault label_fault(int n, int i) const {
    const int64_t value = targets(n, i);
    if (value < 0 || value >= classes) return {Fault::Kind::label, value, classes, n, i};
    if (value == blank) return {Fault::Kind::blank, value, classes, n, i};
    return {};
  }
};

enum Direction : int { forward, backward };

/// `call::CtcLattice`, with the checkpoints of `call::CtcRecursions`.
///
/// Both recursions are the same code. The backward one counts its steps from the sample's last
/// frame, and its states from the last state.
struct Lattice {
  Cell *alpha, *beta, *checkpoints = nullptr;
  Norm* norms;
  double *nll, *log_total;
  bool* wide;
  int begin, end, row_cells, frames, samples;
  int spacing = 0, segments = 0;
  bool resume = false, is_window;

  Lattice(const call::CtcBatch& batch, const call::CtcLattice& lattice)
      : alpha(lattice.alpha.data<Cell>()),
        beta(lattice.beta.data<Cell>()),
        norms(lattice.norms.data<Norm>()),
        nll(lattice.nll.data<double>()),
        log_total(lattice.log_total.data<double>()),
        wide(lattice.wide.data<bool>()),
        begin(static_cast<int>(lattice.begin)),
        end(static_cast<int>(lattice.end)),
        row_cells(static_cast<int>(batch.row_cells())),
        frames(static_cast<int>(batch.frames())),
        samples(static_cast<int>(batch.samples())),
        is_window(batch.all_frames > 0) {}

  explicit Lattice(const call::CtcRecursions& call) : Lattice(call.batch, call.lattice) {
    if (!call.checkpoints.defined()) return;
    checkpoints = call.checkpoints.data<Cell>();
    spacing = static_cast<int>(call.spacing);
    segments = static_cast<int>(call.checkpoints.size(2));
    resume = call.resume;
  }

  /// 1 if only alpha is wanted.
  REEL_SHARED int directions() const {
    return beta != nullptr || (checkpoints != nullptr && !is_window) ? 2 : 1;
  }
  /// Whether the sample ends within these frames.
  REEL_SHARED bool settles(Extent extent) const {
    return extent.frames <= end && (begin == 0 || extent.frames > begin);
  }
  REEL_SHARED Norm& norm(int n, int t) const { return norms[int64_t{n} * frames + t]; }

  /// Null if that direction's rows are not kept.
  REEL_SHARED Cell* row(int direction, int n, int t) const {
    Cell* rows = direction == forward ? alpha : beta;
    return rows == nullptr ? nullptr : rows + (int64_t{n} * (end - begin) + t - begin) * row_cells;
  }

  REEL_SHARED Cell* checkpoint(int direction, int n, int segment) const {
    return checkpoints + ((int64_t{direction} * samples + n) * segments + segment) * row_cells;
  }

  /// The checkpoint to write with the state after frame t, or null.
  REEL_SHARED Cell* checkpoint_after(int direction, int n, int t, Extent extent) const {
    if (checkpoints == nullptr || (resume && !(is_window && direction == backward))) return nullptr;
    const int boundary = direction == forward ? t + 1 : t;
    if (boundary % spacing != 0 || boundary == 0 || boundary == extent.frames) return nullptr;
    return checkpoint(direction, n, boundary / spacing - direction);
  }

  /// The steps of a recursion that fall in the frames `begin` to `end - 1`. If the first is not 0,
  /// the recursion starts from `entry`, whose pairs are those of the step before.
  REEL_SHARED Band steps(int direction, Extent extent) const {
    const int last = smaller(end, extent.frames) - 1;
    if (direction == forward) return {begin, last};
    return {extent.frames - 1 - last, extent.frames - 1 - begin};
  }
  REEL_SHARED const Cell* entry(int direction, int n) const {
    return checkpoint(direction, n, begin / spacing);
  }
};

REEL_SHARED int frame_at(int direction, int step, Extent extent) {
  return direction == forward ? step : extent.frames - 1 - step;
}

/// What a frame adds to the loss, apart from its emissions.
REEL_SHARED double log_normaliser(const Problem& problem, Norm norm) {
  return problem.from_logits ? ::log(double{norm.sum}) : -double{norm.peak};
}

/// The logarithm of a sample's total or of its best path, or -inf past `call::ctc_reach`.
REEL_SHARED double within_reach(double logarithm) {
  return ::fabs(logarithm) > call::ctc_reach ? -infinity : logarithm;
}

/// A loss too large for float32 counts as infinite, and rounding never takes one for logits below
/// 0.
REEL_SHARED double final_nll(const Problem& problem, double normalisers, double log_total) {
  const double nll = normalisers - log_total;
  if (nll > 0x1.fffffep127) return infinity;
  return problem.from_logits && nll < 0 ? 0 : nll;
}

}  // namespace reel::ctc
