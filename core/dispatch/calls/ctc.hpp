// The arguments of the dispatch table's CTC entries. docs/ctc.md has the mathematics.
#pragma once

#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/array.hpp>

namespace reel::call {

/// A batch of CTC problems with N > 0. Entries check the labels and lengths, as faults.
struct CtcBatch {
  Array scores;   // [T, N, C], any strides
  Array targets;  // [N, S], int32 or int64, any strides; so are the lengths, [N]
  Array input_lengths, target_lengths;
  int64_t blank;
  bool from_logits;  // else the scores are log-probabilities
  /// If `all_frames` is not 0, the scores are a window on so many, which starts at `first_frame`.
  int64_t first_frame = 0, all_frames = 0;

  int64_t frames() const { return all_frames > 0 ? all_frames : scores.size(0); }
  int64_t samples() const { return scores.size(1); }
  int64_t classes() const { return scores.size(2); }
  int64_t max_labels() const { return targets.size(1); }
  /// The cells in a row of a lattice: 2S + 1 states, padded to whole cache lines and vectors.
  int64_t row_cells() const { return round_up(2 * max_labels() + 1, 32); }

  void list(auto& v) {
    v.fixed(blank, from_logits, first_frame, all_frames);
    v.read(scores, targets, input_lengths, target_lengths);
  }
};

/// The size past which a float64 logarithm has too few digits left to tell paths apart. A sample
/// whose total or best path is past it has no alignment, so a larger mask acts as -inf.
inline constexpr double ctc_reach = 0x1p35;

/// What the recursions hand to the gradient. All arrays are contiguous.
///
/// A sample with L labels has the states 0 to 2L: blanks at the even ones. A cell is 8 bytes: a
/// `ctc::Cell` (a float32 mantissa, then an int32 power of two) or, for a sample marked `wide`, a
/// float64 logarithm. Only the cells that some alignment of that length could cross are set.
struct CtcLattice {
  int64_t begin = 0, end = 0;  // the frames that `alpha` and `beta` hold
  /// [N, end - begin, row_cells]. Alpha includes its frame's emission and beta leaves it out. Beta
  /// is mirrored: its cell 2L - s is state s. An emission is exp(score - peak).
  Array alpha, beta;
  /// float32 [N, T, 2]: each live frame's peak (its highest score), and the sum of its emissions
  /// for logits, or 1 for log-probabilities.
  Array norms;
  Array nll;        // float64 [N]
  Array log_total;  // float64 [N]: the logarithm of a frame's sum of alpha * beta
  Array wide;       // boolean [N]

  void list(auto& v, bool written) {
    v.fixed(begin, end).access(true, written, alpha, beta, norms, nll, log_total, wide);
  }
};

/// The alpha and beta recursions. Without `resume` it covers all frames, and writes `norms`, `nll`,
/// `log_total` and `wide`, and whichever of the lattice and the checkpoints is defined. With
/// `resume` it reads those, and fills `alpha` and `beta` for one segment of `spacing` frames.
///
/// Given a window, either covers that one segment. Without `resume` the windows come in order, and
/// write alpha's checkpoints; with it they come in reverse, and write beta's. No sample is `wide`.
struct CtcRecursions {
  CtcBatch batch;
  CtcLattice lattice;
  /// [2, N, ceil(T / spacing), row_cells]: the state with which alpha, and then beta, enters each
  /// segment. A direction's first segment has none.
  Array checkpoints;
  int64_t spacing = 0;
  bool resume = false;
  Array workspace;

  static constexpr bool reports_faults = true;
  void list(auto& v) {
    batch.list(v.fixed(spacing, resume).update(checkpoints));
    lattice.list(v, true);
  }
};

/// Writes the lattice's frames of `gradient`: upstream * (softmax - posterior) for logits, and
/// -upstream * posterior for log-probabilities. It is 0 on padding and where nll is infinite.
struct CtcGradient {
  CtcBatch batch;
  CtcLattice lattice;
  Array upstream;  // float32 [N], any stride
  Array gradient;  // as `scores`, but its classes are contiguous

  void list(auto& v) {
    batch.list(v.read(upstream).write(gradient));
    lattice.list(v, false);
  }
};

/// The best path of each sample. A sample without one gets -1 throughout.
struct CtcAlign {
  CtcBatch batch;
  Array states;     // int64 [N, T], contiguous: the state at each frame, and -1 on padding
  Array score;      // float64 [N]: the sum of the scores along the path
  int64_t spacing;  // frames between the rows that are kept
  Array workspace;

  static constexpr bool reports_faults = true;
  void list(auto& v) { batch.list(v.fixed(spacing).write(states, score)); }
};

}  // namespace reel::call
