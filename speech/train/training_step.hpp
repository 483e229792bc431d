// One step of a speech model's training.
#pragma once

#include <reel/autograd/compile.hpp>
#include <reel/optim/optimizers.hpp>
#include <reel/speech/train/training_set.hpp>
#include <reel/training/data_parallel.hpp>

namespace reel::speech {

/// It is compiled, and on a GPU runs in bfloat16. A batch for which there is no memory is taken in
/// parts, whose gradients are added.
class REEL_API TrainingStep {
 public:
  /// Each step that is not skipped adds its loss and 1 to `totals`, which is float64 [2]. `context`
  /// is for `AcousticModel::with_context`. With `part_frames`, as in `MemoryBudget`, every batch is
  /// taken in parts.
  TrainingStep(const Recognizer& recognizer, const training::DataParallel& parallel,
               optim::AdamW& adamw, Parameter& totals, const optim::Schedule& context = {},
               int64_t part_frames = 0);

  /// The mean loss of a label over all ranks, and the norm of the gradient.
  using Result = std::pair<Tensor, Tensor>;
  /// Takes this rank's part of a batch. If even one sample is too large, it throws `OutOfMemory`.
  Result operator()(const Batch& batch);

 private:
  struct Whole {
    TrainingStep& step;
    Result operator()(const std::vector<Tensor>& parts) const;
  };

  struct Part {
    TrainingStep& step;
    std::pair<Tensor, Gradients> operator()(const std::vector<Tensor>& parts,
                                            const Tensor& labels) const;
  };

  Tensor loss_of(const Batch& batch, const Tensor& labels) const;
  Result update(const Tensor& own_loss, const Tensor& labels, const Gradients& gradients);
  Result in_parts(const Batch& batch);

  const Recognizer& recognizer_;
  const training::DataParallel& parallel_;
  optim::AdamW& adamw_;
  Parameter& totals_;
  optim::Schedule context_;
  std::optional<Compiled<Whole>> compiled_;      // until a batch does not fit
  std::optional<Compiled<Part>> compiled_part_;  // if parts are planned
  int64_t part_frames_;
};

}  // namespace reel::speech
