#include <cmath>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/core/log.hpp>
#include <reel/losses/losses.hpp>
#include <reel/speech/training_step.hpp>

namespace reel::speech {
namespace {

Tensor labels_in(const Batch& batch) { return maximum(sum(batch.target_lengths), 1); }

}  // namespace

TrainingStep::TrainingStep(const AcousticModel& model, optim::AdamW& adamw, Parameter& totals)
    : model_(model), adamw_(adamw), totals_(totals) {}

Tensor TrainingStep::add_gradients(const Batch& batch, const Tensor& labels,
                                   Gradients& total) const {
  const Autocast precision(batch.features.device().is_cuda() ? DType::bfloat16 : DType::float32);
  Tape tape;
  const Tensor logits = model_(batch.features, batch.frames);
  Tensor loss =
      losses::ctc_from_logits(logits.transpose(0, 1), batch.targets, batch.output_frames,
                              batch.target_lengths,
                              {.zero_infinity = true, .reduction = losses::Reduction::sum}) /
      labels;
  total += tape.backward(loss);
  return loss;
}

TrainingStep::Pair TrainingStep::update(const Tensor& loss, const Gradients& gradients) {
  adamw_.step(gradients);
  const Tensor norm = adamw_.gradient_norm();
  totals_.assign(totals_ +
                 where((norm < INFINITY) & (loss < INFINITY), stack({loss, ones_like(loss)}), 0));
  return {loss, norm};
}

TrainingStep::Pair TrainingStep::Whole::operator()(const std::vector<Tensor>& parts) const {
  const Batch batch{parts[0], parts[1], parts[2], parts[3], parts[4]};
  Gradients gradients;
  const Tensor loss = step.add_gradients(batch, labels_in(batch), gradients);
  return step.update(loss, gradients);
}

TrainingStep::Pair TrainingStep::in_parts(const Batch& batch) {
  const int64_t count = batch.features.size(0);
  const int64_t each = batch.features.numel() / count;
  const Tensor labels = labels_in(batch);
  Gradients gradients;
  Tensor loss = zeros({}, {.device = batch.features.device()});
  for (int64_t first = 0; first < count;) {
    const int64_t size = std::clamp<int64_t>(too_large_ / 2 / each, 1, count - first);
    try {
      loss = loss + add_gradients(batch.slice(first, first + size), labels, gradients);
      first += size;
    } catch (const OutOfMemory&) {
      if (size == 1) throw;
      too_large_ = size * each;
    }
  }
  return update(loss, gradients);
}

TrainingStep::Result TrainingStep::operator()(const Batch& batch) {
  if (too_large_ == INT64_MAX) {
    try {
      const auto [loss, norm] = compiled_(std::vector{
          batch.features, batch.frames, batch.output_frames, batch.targets, batch.target_lengths});
      return {loss, norm};
    } catch (const OutOfMemory& error) {
      logging::warn(error.what(),
                    ". From now on batches are taken in parts, which is slower; a smaller "
                    "batch_seconds avoids that.");
      too_large_ = batch.features.numel();
    }
  }
  const auto [loss, norm] = in_parts(batch);
  return {loss, norm};
}

}  // namespace reel::speech
