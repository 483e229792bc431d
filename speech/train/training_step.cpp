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

std::vector<Tensor> as_list(const Batch& batch) {
  return {batch.features, batch.frames, batch.output_frames, batch.targets, batch.target_lengths};
}

Batch from_list(const std::vector<Tensor>& x) { return {x[0], x[1], x[2], x[3], x[4]}; }

}  // namespace

TrainingStep::TrainingStep(const Recognizer& recognizer, const training::DataParallel& parallel,
                           optim::AdamW& adamw, Parameter& totals, const optim::Schedule& context,
                           int64_t part_frames)
    : recognizer_(recognizer),
      parallel_(parallel),
      adamw_(adamw),
      totals_(totals),
      context_(context),
      part_frames_(part_frames) {
  if (part_frames > 0) {
    compiled_part_.emplace(Part{*this}, CompileOptions{.capacity = 512});
  } else {
    compiled_.emplace(Whole{*this}, CompileOptions{.capacity = 512});
  }
}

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
  const Batch batch = from_list(parts);
  const Tensor labels = labels_in(batch);
  Tape tape;
  const Tensor loss = step.loss_of(batch, labels);
  return step.update(loss, labels, step.parallel_.backward(tape, loss, labels));
}

std::pair<Tensor, Gradients> TrainingStep::Part::operator()(const std::vector<Tensor>& parts,
                                                            const Tensor& labels) const {
  Tape tape;
  const Tensor loss = step.loss_of(from_list(parts), labels);
  return {loss, tape.backward(loss)};
}

TrainingStep::Result TrainingStep::in_parts(const Batch& batch) {
  const int64_t count = batch.features.size(0);
  const int64_t each = batch.features.size(1);
  const Tensor labels = labels_in(batch);
  Gradients gradients;
  Tensor loss = zeros({}, {.device = batch.features.device()});
  for (int64_t first = 0; first < count;) {
    const int64_t size = std::clamp<int64_t>(part_frames_ / each, 1, count - first);
    try {
      const std::vector<Tensor> parts = as_list(batch.slice(first, first + size));
      const auto [part, more] =
          compiled_part_ ? (*compiled_part_)(parts, labels) : Part{*this}(parts, labels);
      gradients += more;
      loss = loss + part;
      first += size;
    } catch (const OutOfMemory&) {
      if (size == 1) throw;
      part_frames_ = size * each / 2;
    }
  }
  return update(loss, labels, parallel_.average(gradients, labels));
}

TrainingStep::Result TrainingStep::operator()(const Batch& batch) {
  if (compiled_) {
    try {
      return (*compiled_)(as_list(batch));
    } catch (const OutOfMemory& error) {
      logging::warn(error.what(),
                    ". From now on batches are taken in parts, which is slower; a smaller "
                    "batch_seconds avoids that.");
      compiled_.reset();
      part_frames_ = batch.features.size(0) * batch.features.size(1) / 2;
    }
  }
  return in_parts(batch);
}

}  // namespace reel::speech
