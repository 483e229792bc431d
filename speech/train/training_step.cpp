#include <cmath>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/core/log.hpp>
#include <reel/speech/train/training_step.hpp>

namespace reel::speech {
namespace {

// A batch of silence counts as one label, and one without audio as none.
Tensor labels_in(const Batch& batch) {
  return maximum(sum(batch.target_lengths), sum(batch.frames) > 0);
}

}  // namespace

TrainingStep::TrainingStep(const Recognizer& recognizer, const training::DataParallel& parallel,
                           optim::AdamW& adamw, Parameter& totals, const optim::Schedule& context)
    : recognizer_(recognizer),
      parallel_(parallel),
      adamw_(adamw),
      totals_(totals),
      context_(context),
      compiled_(compile(Whole{*this}, {.capacity = 512})) {}

Tensor TrainingStep::loss_of(const Batch& batch, const Tensor& labels) const {
  const Autocast precision(batch.features.device().is_cuda() ? DType::bfloat16 : DType::float32);
  const AcousticModel& model = recognizer_.model();
  const Tensor outputs = context_.is_always_one()
                             ? model(batch.features, batch.frames)
                             : model.with_context(batch.features, batch.frames,
                                                  context_(adamw_.steps()).to(DType::float32));
  return recognizer_.loss(outputs, batch.output_frames, batch.targets, batch.target_lengths) /
         maximum(labels, 1);
}

TrainingStep::Result TrainingStep::update(const Tensor& own_loss, const Tensor& labels,
                                          const Gradients& gradients) {
  const Tensor loss = parallel_.group().mean(own_loss, labels);
  adamw_.step(gradients);
  const Tensor norm = adamw_.gradient_norm();
  totals_.assign(totals_ +
                 where((norm < INFINITY) & (loss < INFINITY), stack({loss, ones_like(loss)}), 0));
  return {loss, norm};
}

TrainingStep::Result TrainingStep::Whole::operator()(const std::vector<Tensor>& parts) const {
  const Batch batch{parts[0], parts[1], parts[2], parts[3], parts[4]};
  const Tensor labels = labels_in(batch);
  Tape tape;
  const Tensor loss = step.loss_of(batch, labels);
  return step.update(loss, labels, step.parallel_.backward(tape, loss, labels));
}

TrainingStep::Result TrainingStep::in_parts(const Batch& batch) {
  const int64_t count = batch.features.size(0);
  const int64_t each = batch.features.numel() / count;
  const Tensor labels = labels_in(batch);
  Gradients gradients;
  Tensor loss = zeros({}, {.device = batch.features.device()});
  for (int64_t first = 0; first < count;) {
    const int64_t size = std::clamp<int64_t>(too_large_ / 2 / each, 1, count - first);
    try {
      Tape tape;
      const Tensor part = loss_of(batch.slice(first, first + size), labels);
      gradients += tape.backward(part);
      loss = loss + part;
      first += size;
    } catch (const OutOfMemory&) {
      if (size == 1) throw;
      too_large_ = size * each;
    }
  }
  return update(loss, labels, parallel_.average(gradients, labels));
}

TrainingStep::Result TrainingStep::operator()(const Batch& batch) {
  if (compiled_) {
    try {
      return (*compiled_)(std::vector{batch.features, batch.frames, batch.output_frames,
                                      batch.targets, batch.target_lengths});
    } catch (const OutOfMemory& error) {
      logging::warn(error.what(),
                    ". From now on batches are taken in parts, which is slower; a smaller "
                    "batch_seconds avoids that.");
      compiled_.reset();
      too_large_ = batch.features.numel();
    }
  }
  return in_parts(batch);
}

}  // namespace reel::speech
