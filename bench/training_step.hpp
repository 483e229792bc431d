// A training step as a workload: in bfloat16 on a GPU, and in float32 on the CPU.
#pragma once

#include <reel/reel.hpp>

#include "bench.hpp"

namespace bench {

enum class Mode { eager, compile };
using Batch = std::vector<reel::Tensor>;

/// Ways to save time or memory, which only some rows take.
struct Savings {
  bool fp8 = false, bfloat16_state = false;
  /// Of the working memory that the compiled step takes without a limit.
  double memory_share = 1;
};

/// Moves the model to the batch's device. `loss` must keep the model alive.
Unit training_step_of(Mode mode, reel::nn::ModuleRef model, const Batch& batch,
                      std::function<reel::Tensor(const Batch&)> loss, const Savings& savings = {});

/// `loss(model, batch)`, its gradients, and AdamW.
template <class Model, class Loss>
Unit training_step(Mode mode, Model built, const Batch& batch, Loss loss,
                   const Savings& savings = {}) {
  const auto model = std::make_shared<Model>(std::move(built));
  return training_step_of(
      mode, *model, batch, [model, loss](const Batch& given) { return loss(*model, given); },
      savings);
}

Workload in_both_modes(const char* name, Unit (*make)(Mode, reel::Device));

/// `count` lengths, evenly spread from `shortest` up to `longest`.
reel::Tensor spread_lengths(int64_t count, int64_t shortest, int64_t longest, reel::Device device);

/// `inputs`, then random CTC targets for them, then the targets' lengths: from half of `longest`
/// up.
Batch with_transcripts(const reel::Tensor& inputs, int64_t classes, int64_t longest);

}  // namespace bench
