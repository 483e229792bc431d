// The arguments of the dispatch table's entries for transducers. docs/transducer.md has the
// mathematics. A cell is a frame and a number of labels; arrays of cells are [batch, time, labels +
// 1, ...]. All arrays are contiguous, and the batch and the time are not empty.
#pragma once

#include <reel/core/array.hpp>

namespace reel::call {

/// Labels and lengths that have been checked. A cell is live if it is within its sample's lengths.
struct TransducerBatch {
  Array labels;                         // int64 [batch, labels + 1]: the targets, and then blanks
  Array input_lengths, target_lengths;  // int64 [batch]
  int64_t blank;
  Dims durations;  // none for RNN-T
  double sigma;

  /// Of `arcs` and `shares`: the blank, the cell's label, and each duration.
  int64_t arc_count() const { return 2 + durations.size(); }

  void list(auto& v) {
    v.fixed(blank, durations).number(sigma).read(labels, input_lengths, target_lengths);
  }
};

/// The sum over all paths, or given `path`, the best one. Every backend has it.
struct TransducerLattice {
  TransducerBatch batch;
  Array arcs;  // float64 cells: log-probabilities, without sigma. Only live cells are read.
  double label_weight;
  Array log_total;  // float64 [batch]
  /// float32 cells, optional: the posterior of each arc, with a step that emits a label counted
  /// `label_weight` times. It is 0 where the cell is not live, or there is no path.
  Array shares;
  Array path;  // int64 [batch, labels + 1, 2], optional: each label's frame and duration, or -1
  Array workspace;

  void list(auto& v) {
    batch.list(v.number(label_weight).read(arcs).write(log_total, shares, path));
  }
};

/// The `arcs` of a joiner's logits; or, given `shares`, the gradients of its inputs. A backend that
/// takes the forward takes those too.
struct Joiner {
  /// The gradient may leave out a cell that has less of the posterior.
  static constexpr float negligible_share = 0x1p-24F;

  TransducerBatch batch;
  Array encoded, predicted, weight, bias;  // of one type; the bias is optional
  bool is_relu;                            // or else tanh
  /// Each `frames_in_draw` frames are dropped as by a `Random` of [batch, those frames, labels + 1,
  /// width], with this state and their number as `skipped`.
  double dropout;
  Array state;
  int64_t frames_in_draw;
  Array arcs;
  Array norms;                                     // float32 cells [2], for the gradient alone
  Array shares, upstream;                          // upstream: float32 [batch]
  Array d_encoded, d_predicted, d_weight, d_bias;  // float32
  Array workspace;

  void list(auto& v) {
    batch.list(v.fixed(is_relu, frames_in_draw).number(dropout));
    v.read(encoded, predicted, weight, bias, state, shares, upstream);
    v.write_if(!shares.defined(), arcs, norms).write(d_encoded, d_predicted, d_weight, d_bias);
  }
};

}  // namespace reel::call
