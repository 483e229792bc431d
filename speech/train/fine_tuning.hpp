// Readies a trained model for another corpus.
#pragma once

#include <reel/speech/survey.hpp>
#include <reel/speech/train/recipe.hpp>

namespace reel::speech {

/// Gives it the characters, the head, the language and the adapters that the run needs. Returns
/// whether most of its alphabet is new, so that it must learn to write from the start.
bool adapt(Recognizer& recognizer, const Survey& survey, Recipe& recipe,
           const training::ProcessGroup& group);

/// What a run changes, and so must save: all of a recogniser, or under LoRA all that is not frozen.
class TrainedPart {
 public:
  TrainedPart(Recognizer& recognizer, bool has_adapters);
  void visit(nn::Visitor& v);

 private:
  Recognizer& recognizer_;
  std::vector<nn::NamedParameter> weights_;  // under LoRA
  std::string frozen_hash_;
};

}  // namespace reel::speech
