// What the losses over classes share.
#pragma once

#include <reel/core/dispatch/calls/neural.hpp>
#include <reel/losses/classification.hpp>

namespace reel::losses {

/// Each position's loss, and the weight of its target.
struct Terms {
  Tensor losses, weights;

  Tensor reduced_by(Reduction reduction) const;
};

void check_smoothing(const char* who, double smoothing);
void check_classes(const char* who, const Tensor& scores, const Tensor& weight);
void check_targets(const char* who, const Tensor& scores, const Tensor& targets);

/// Gives the call these logits [rows, classes] and its outputs, and runs it.
void score_rows(call::CrossEntropy& call, const Array& logits);
Array row_gradients(const call::CrossEntropy& scored, const Array& upstream);

}  // namespace reel::losses
