#pragma once

namespace reel::losses {

/// How a batch's losses are combined.
enum class Reduction {
  none,  // one for each sample, or for each element if the loss is element-wise
  sum,
  batch_mean,  // their sum over the size of the first axis
  mean,        // PyTorch's mean for that loss
};

/// For a loss that has no other option.
struct ReductionOptions {
  Reduction reduction = Reduction::mean;
};

}  // namespace reel::losses
