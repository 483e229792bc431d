// Batches of CTC samples for tests, and the ways through the library's CTC.
#pragma once

#include "reference.hpp"
#include "support/test.hpp"

namespace test {

/// Scores with a deviation of 1, which float32 holds exactly, and random labels that are not blank.
CtcSample random_sample(int64_t frames, int64_t classes, int64_t labels, uint64_t seed,
                        int64_t blank = 0);

struct CtcInputs {
  Tensor scores, targets, input_lengths, target_lengths;
  int64_t blank = 0;

  /// Padded with NaN and -100, which must never be read.
  static CtcInputs of(const std::vector<CtcSample>& samples, DType type = DType::float32);

  Tensor loss(const Tensor& x, bool from_logits, losses::CtcOptions options) const;

  struct Outcome {
    Values losses;
    Tensor gradient;  // of their sum

    /// One sample's first `frames` frames.
    Values gradient_of(int64_t n, int64_t frames) const {
      return values_of(gradient.select(1, n).slice(0, 0, frames));
    }
  };
  Outcome run(bool from_logits, losses::CtcOptions options = {}) const;
};

/// Calls `check` with the fused kernels, with checkpoints, and with either kernel or both left to
/// the composed default.
void for_each_route(const std::function<void(losses::CtcOptions)>& check);

}  // namespace test
