// Losses over classes, which are on the last axis. Each is float32, or float64 for float64 input.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/losses/reduction.hpp>

namespace reel::losses {

struct CrossEntropyOptions {
  /// [classes]. `mean` divides by the sum of the targets' weights, and gives 0 if that is 0.
  Tensor weight{};
  /// A target that adds no loss and no gradient, whatever its logits hold.
  int64_t ignore_index = -100;
  /// The share of the target that is spread evenly over all classes.
  double label_smoothing = 0;
  Reduction reduction = Reduction::mean;
};

/// -log softmax(logits) [..., classes] at the integer `targets` [...], in one fused pass each way.
/// Floating targets [..., classes] are probabilities, and their `mean` is over the positions.
REEL_API Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                              const CrossEntropyOptions& options = {});

/// `cross_entropy(linear(x, weight, bias), targets)`, but it holds the logits of only a few rows at
/// a time, and skips the rows that are ignored. The bias need not be defined.
REEL_API Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                     const Tensor& targets,
                                     const CrossEntropyOptions& options = {});

struct NllOptions {
  Tensor weight{};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

/// The same from log-probabilities, with integer targets.
REEL_API Tensor nll(const Tensor& log_probs, const Tensor& targets, const NllOptions& options = {});

struct BinaryOptions {
  /// A factor on each element's loss, and one on its term for a true target. Both are broadcast.
  Tensor weight{}, pos_weight{};
  Reduction reduction = Reduction::mean;
};

/// -(y log p + (1 - y) log(1 - p)), element-wise. Each logarithm is at least -100, and a
/// probability outside [0, 1] is an error.
REEL_API Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& targets,
                                     const BinaryOptions& options = {});
/// The same of sigmoid(logits), without its rounding.
REEL_API Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                                 const BinaryOptions& options = {});

struct KlDivOptions {
  /// Whether the targets are log-probabilities too.
  bool log_target = false;
  /// The divergence of each sample of [batch, classes], on average, is `batch_mean`.
  Reduction reduction = Reduction::mean;
};

/// y (log y - log_probs), element-wise, and 0 where y is.
REEL_API Tensor kl_div(const Tensor& log_probs, const Tensor& targets,
                       const KlDivOptions& options = {});

}  // namespace reel::losses
