// A training step as a workload: in bfloat16 on a GPU, and in float32 on the CPU.
#pragma once

#include <reel/reel.hpp>

#include "bench.hpp"

namespace bench {

enum class Mode { eager, compile };
using Batch = std::vector<reel::Tensor>;

/// Moves the model to the batch's device. `loss` must keep the model alive.
Unit training_step_of(Mode mode, reel::nn::ModuleRef model, const Batch& batch,
                      std::function<reel::Tensor(const Batch&)> loss);

/// `loss(model, batch)`, its gradients, and AdamW.
template <class Model, class Loss>
Unit training_step(Mode mode, Model built, const Batch& batch, Loss loss) {
  const auto model = std::make_shared<Model>(std::move(built));
  return training_step_of(mode, *model, batch,
                          [model, loss](const Batch& given) { return loss(*model, given); });
}

Workload in_both_modes(const char* name, Unit (*make)(Mode, reel::Device));

/// `count` lengths, evenly spread from `shortest` up to `longest`.
reel::Tensor spread_lengths(int64_t count, int64_t shortest, int64_t longest, reel::Device device);

/// `inputs`, then random CTC targets for them, then the targets' lengths: from half of `longest`
/// up.
Batch with_transcripts(const reel::Tensor& inputs, int64_t classes, int64_t longest);

}  // namespace bench
