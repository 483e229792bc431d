#include <numeric>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/losses/ctc.hpp>
#include <reel/speech/models/own_head.hpp>

namespace reel::speech {
namespace {

// Row i of `fresh` becomes row `sources[i]` of `old`, unless that is -1. Its further rows become
// the last so many of `old`, if it `keeps_rest`.
void carry_rows(Parameter& fresh, const Parameter& old, std::vector<int64_t> sources,
                bool keeps_rest = true) {
  for (int64_t i = std::ssize(sources); i < fresh.size(0); ++i)
    sources.push_back(keeps_rest ? old.size(0) - fresh.size(0) + i : -1);
  const NoGrad unrecorded;
  const Tensor rows = tensor(sources, fresh.device());
  fresh.assign(
      where((fresh.rank() == 2 ? rows.unsqueeze(1) : rows) >= 0, old.value()[rows], fresh));
}

void resize(nn::Linear& layer, int64_t outputs, const std::vector<int64_t>& sources,
            bool keeps_rest = true) {
  nn::Linear fresh(layer.weight.size(1), outputs);
  nn::move_to(fresh, layer.weight.device());
  carry_rows(fresh.weight, layer.weight, sources, keeps_rest);
  carry_rows(fresh.bias, layer.bias, sources, keeps_rest);
  layer = std::move(fresh);
}

}  // namespace

OwnHead::OwnHead(int64_t classes, HeadSettings settings, Device device)
    : classes_(classes), settings_(std::move(settings)) {
  if (settings_.is_transducer()) transducer_ = std::make_unique<Transducer>(classes, settings_);
  nn::move_to(*this, device);
  nn::set_training(*this, false);
}

void OwnHead::succeed(OwnHead& old, AcousticModel& model) {
  std::vector<int64_t> classes(classes_);
  std::iota(classes.begin(), classes.end(), 0);
  if (inputs() != old.inputs()) return resize(*model.last_layer(), inputs(), classes, false);
  if (!transducer_) return;
  Transducer& before = *old.transducer_;
  transducer_->embedding = std::move(before.embedding);
  transducer_->runs = std::move(before.runs);
  transducer_->predictor = std::move(before.predictor);
  resize(before.joiner, transducer_->joiner.weight.size(0), classes,
         transducer_->options.durations == before.options.durations);
  transducer_->joiner = std::move(before.joiner);
}

Tensor OwnHead::loss(const Tensor& outputs, const Tensor& frames, const Tensor& targets,
                     const Tensor& target_lengths) const {
  const auto ctc = [&](const Tensor& logits) {
    return losses::ctc_from_logits(logits.transpose(0, 1), targets, frames, target_lengths,
                                   {.zero_infinity = true, .reduction = losses::Reduction::sum});
  };
  if (!transducer_) return ctc(outputs);
  const std::vector<Tensor> parts = split(outputs, {classes_, settings_.width}, 2);
  const double share = settings_.ctc_weight;
  return share * ctc(parts[0]) +
         (1 - share) * transducer_->loss(parts[1], frames, targets, target_lengths);
}

std::vector<Hearing> OwnHead::search(const Encoded& batch, const Alphabet& alphabet,
                                     const SearchOptions& options) const {
  if (!transducer_) return Head::search(batch, alphabet, options);
  const Tensor encoded = joiner_inputs(batch.outputs).to(transducer_->joiner.weight.device());
  return search_transducer(*transducer_, encoded, batch.frames, alphabet, options);
}

void OwnHead::set_classes(AcousticModel& model, const std::vector<int64_t>& sources) {
  classes_ = std::ssize(sources);
  resize(*model.last_layer(), inputs(), sources);
  if (!transducer_) return;
  nn::Embedding fresh(classes_, settings_.width);
  nn::move_to(fresh, transducer_->joiner.weight.device());
  carry_rows(fresh.weight, transducer_->embedding.weight, sources);
  transducer_->embedding = std::move(fresh);
  resize(transducer_->joiner, classes_ + std::ssize(transducer_->options.durations), sources);
  transducer_->classes = classes_;
}

std::vector<Parameter> OwnHead::class_weights(AcousticModel& model) {
  std::vector<Parameter> weights = nn::parameters(*this);
  std::ranges::move(nn::parameters(*model.last_layer()), std::back_inserter(weights));
  return weights;
}

}  // namespace reel::speech
