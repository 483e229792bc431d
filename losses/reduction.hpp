#pragma once

namespace reel::losses {

/// How a batch's losses are combined.
enum class Reduction {
  none,  // one for each sample
  sum,
  batch_mean,  // their sum over the number of samples
  mean,        // PyTorch's mean for that loss
};

}  // namespace reel::losses
