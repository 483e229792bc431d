// One step of a speech model's training. Not a public header.
#pragma once

#include <reel/autograd/compile.hpp>
#include <reel/optim/optimizers.hpp>
#include <reel/speech/training_set.hpp>

namespace reel::speech {

/// It is compiled, and on a GPU runs in bfloat16. A batch for which there is no memory is taken in
/// parts, whose gradients are added.
class TrainingStep {
 public:
  /// Each step that is not skipped adds its loss and 1 to `totals`, which is float64 [2].
  TrainingStep(const AcousticModel& model, optim::AdamW& adamw, Parameter& totals);

  struct Result {
    Tensor loss;  // the mean for a label
    Tensor gradient_norm;
  };
  /// Throws `OutOfMemory` if even one sample is too large.
  Result operator()(const Batch& batch);

 private:
  using Pair = std::pair<Tensor, Tensor>;
  struct Whole {
    TrainingStep& step;
    Pair operator()(const std::vector<Tensor>& parts) const;
  };

  Tensor add_gradients(const Batch& batch, const Tensor& labels, Gradients& total) const;
  Pair update(const Tensor& loss, const Gradients& gradients);
  Pair in_parts(const Batch& batch);

  const AcousticModel& model_;
  optim::AdamW& adamw_;
  Parameter& totals_;
  Compiled<Whole> compiled_{{*this}, {.capacity = 512}};
  int64_t too_large_ = INT64_MAX;  // the fewest features that have not fitted
};

}  // namespace reel::speech
