// Connectionist temporal classification. docs/ctc.md has the whole contract.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/losses/reduction.hpp>

namespace reel::losses {

struct CtcOptions {
  int64_t blank = 0;
  /// A sample with no alignment has a loss of 0, not infinity. Its gradient is 0 either way.
  bool zero_infinity = false;
  /// `mean` divides each loss by its target length (at least 1), then averages over the batch.
  Reduction reduction = Reduction::mean;
  /// The bytes that alpha and beta may take. Past this only checkpoints are kept, and the backward
  /// computes the rest again, to the same bits. 0 chooses for the device. It has no effect in
  /// float64.
  int64_t memory_budget = 0;
};

/// The negative log-likelihood of `targets` [N, S] given `log_probs` [T, N, C], which may be any
/// view. `input_lengths` and `target_lengths` are [N], and padding is never read. The gradient is
/// the true derivative: minus the posterior. The loss is float32, or float64 for float64 input.
REEL_API Tensor ctc(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                    const Tensor& target_lengths, const CtcOptions& options = {});

/// `ctc(log_softmax(logits), ...)`, but faster and more exact.
REEL_API Tensor ctc_from_logits(const Tensor& logits, const Tensor& targets,
                                const Tensor& input_lengths, const Tensor& target_lengths,
                                const CtcOptions& options = {});

/// `ctc_from_logits(linear(x, weight, bias), ...)`, which holds the logits of a few frames at a
/// time. `x` is [T, N, width] and `weight` [C, width]. The bias need not be defined.
REEL_API Tensor linear_ctc(const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const Tensor& targets, const Tensor& input_lengths,
                           const Tensor& target_lengths, const CtcOptions& options = {});

}  // namespace reel::losses
