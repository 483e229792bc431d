#include <reel/autograd/creation.hpp>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/speech/survey.hpp>
#include <reel/speech/train/validation.hpp>
#include <reel/state/weights.hpp>
#include <reel/training/progress.hpp>

namespace reel::speech {

Evaluation evaluate_together(const Recognizer& recognizer, const Corpus& corpus,
                             const training::ProcessGroup& group) {
  Evaluation scored;
  try {
    scored = evaluate(recognizer, group.shard(corpus));
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {  // this rank has nothing that can be read, but others may
    logging::debug(error.what());
  }
  ErrorRates& rates = scored.rates;
  const std::vector own{rates.word_errors, rates.words, rates.character_errors, rates.characters};
  const std::vector<int64_t> sums = group.all_reduce(tensor(own)).to_vector<int64_t>();
  rates = {sums[0], sums[1], sums[2], sums[3]};
  return scored;
}

Validation::Validation(const Corpus& corpus, const Recognizer& recognizer, nn::ModuleRef trained,
                       const training::ProcessGroup& group)
    : recognizer_(recognizer), trained_(trained), group_(group) {
  if (corpus.empty()) return;
  const Survey survey(corpus, Normalization::none, INFINITY, group);
  for (const Finding& finding : survey.findings()) {
    if (finding.is_usable()) {
      stamps_.emplace_back(corpus_.emplace_back(finding.utterance));
      hash_ = fnv1a(message(std::llround(100 * finding.seconds), " ", finding.utterance.text, "\n"),
                    hash_);
    } else if (group.is_first()) {
      logging::warn(finding.utterance.origin, ": ", finding.problem, "; skipped");
    }
  }
  if (is_empty()) fail("none of the ", corpus.size(), " validation utterances can be read");
  if (2 * corpus_.size() < corpus.size())
    fail("only ", corpus_.size(), " of the ", corpus.size(), " validation utterances can be read");
  for (const auto& [name, weight] : nn::state_dict(trained))
    best_.emplace_back(name, Parameter::buffer(zeros(weight.shape(), {weight.dtype()})));
}

Evaluation Validation::score() const {
  Evaluation scored = evaluate_together(recognizer_, corpus_, group_);
  for (size_t i = group_.rank(); i < corpus_.size(); i += group_.size())
    stamps_[i].check(corpus_[i]);
  group_.barrier();  // so that no rank takes a score that lacks another's part
  if (scored.rates.characters == 0) fail("the validation set has no text that can be scored");
  return scored;
}

void Validation::keep_if_best(double cer, int64_t step) {
  if (cer > best_cer_) return;
  best_cer_ = cer;
  best_step_ = step;
  auto copy = best_.begin();
  for (const nn::NamedTensor& weight : nn::state_dict(trained_))
    (copy++)->second.assign(weight.tensor);
}

void Validation::restore_best() {
  if (best_step_ < 0) return;
  std::vector<nn::NamedTensor> weights;
  weights.reserve(best_.size());
  for (const auto& [name, copy] : best_) weights.push_back({name, copy});
  nn::load_state_dict(trained_, weights);
  logging::info("Keeping the weights ",
                best_step_ > 0 ? message("of step ", best_step_) : "that the run started from",
                ", whose validation CER was the lowest: ", training::fixed_text(best_cer_, 1),
                "%.");
}

void Validation::visit(nn::Visitor& v) {
  v.setting("hash", is_empty() ? "none" : message(hash_));
  v("best_cer", best_cer_);
  v("best_step", best_step_);
  for (auto& [name, copy] : best_) v("best." + name, copy);
}

}  // namespace reel::speech
