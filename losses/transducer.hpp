// The losses of transducers: RNN-T, and TDT. docs/transducer.md has the whole contract.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/losses/reduction.hpp>
#include <vector>

namespace reel::losses {

enum class JoinerActivation { tanh, relu };

struct TransducerOptions {
  int64_t blank = 0;
  /// A sample with no alignment has a loss of 0, not infinity. Its gradient is 0 either way.
  bool zero_infinity = false;
  /// `mean` divides each loss by its target length (at least 1), then averages over the batch.
  Reduction reduction = Reduction::mean;
  /// For TDT: the frames that a step may advance by, such as {0, 1, 2, 3, 4}. Each has a logit,
  /// after those of the classes. There may be up to 10.
  std::vector<int64_t> durations{};
  /// Under-normalisation: it is taken from the log-probability of each step, to favour long ones.
  double sigma = 0;
  /// FastEmit: the gradient through each label is 1 + this times as large. The loss is unchanged.
  double fast_emit = 0;
  // For the functions that take a joiner:
  JoinerActivation activation = JoinerActivation::tanh;
  double dropout = 0;
};

/// The negative log-likelihood of `targets` [batch, labels], given `logits` [batch, time, labels +
/// 1, classes]. The lengths are [batch], and padding is never read. The loss is float32, or float64
/// for float64 input.
REEL_API Tensor transducer(const Tensor& logits, const Tensor& targets, const Tensor& input_lengths,
                           const Tensor& target_lengths, const TransducerOptions& options = {});

/// `transducer` of `linear(dropout(activation(encoded[n, t] + predicted[n, u])), weight, bias)`,
/// without holding those logits. `encoded` is [batch, time, width], `predicted` [batch, labels + 1,
/// width] and `weight` [classes, width]. The bias need not be defined.
REEL_API Tensor transducer_from_joiner(const Tensor& encoded, const Tensor& predicted,
                                       const Tensor& weight, const Tensor& bias,
                                       const Tensor& targets, const Tensor& input_lengths,
                                       const Tensor& target_lengths,
                                       const TransducerOptions& options = {});

/// Padding, and all of a sample that has no alignment, holds -1; its `label_scores` hold 0.
struct TransducerAlignment {
  Tensor frames;        // int64 [batch, labels]: where each label is emitted
  Tensor durations;     // int64 [batch, labels]: the frames that it advances by; 0 for RNN-T
  Tensor label_scores;  // float32 [batch, labels]: its probability there
  Tensor score;  // float32 [batch]: the path's log-probability; -inf if there is none, or NaN
};

/// The likeliest alignment of each sample's target. The results are constants.
REEL_API TransducerAlignment transducer_align(const Tensor& logits, const Tensor& targets,
                                              const Tensor& input_lengths,
                                              const Tensor& target_lengths,
                                              const TransducerOptions& options = {});
REEL_API TransducerAlignment
transducer_align_from_joiner(const Tensor& encoded, const Tensor& predicted, const Tensor& weight,
                             const Tensor& bias, const Tensor& targets, const Tensor& input_lengths,
                             const Tensor& target_lengths, const TransducerOptions& options = {});

}  // namespace reel::losses
