// Scoring a model while it trains. Every rank makes the same calls.
#pragma once

#include <cmath>
#include <reel/speech/evaluation.hpp>
#include <reel/speech/train/audio_stamp.hpp>
#include <reel/training/process_group.hpp>

namespace reel::speech {

/// The rates of all that can be read, which may be nothing, and this rank's share of the
/// transcripts.
Evaluation evaluate_together(const Recognizer& recognizer, const Corpus& corpus,
                             const training::ProcessGroup& group);

/// A validation set, and the weights that have had the lowest CER on it.
class Validation {
 public:
  /// Names each utterance that cannot be read, and leaves it out. `corpus` may be empty.
  Validation(const Corpus& corpus, const Recognizer& recognizer, nn::ModuleRef trained,
             const training::ProcessGroup& group);

  bool is_empty() const { return corpus_.empty(); }
  /// Throws if its audio has gone or changed.
  Evaluation score() const;
  /// Copies the model's weights, unless earlier ones were better.
  void keep_if_best(double cer, int64_t step);
  /// Gives the model the best weights, if any were kept, and says which they are.
  void restore_best();
  double best_cer() const { return best_cer_; }

  void visit(nn::Visitor& v);

 private:
  const Recognizer& recognizer_;
  nn::ModuleRef trained_;  // the part of it that changes
  training::ProcessGroup group_;
  Corpus corpus_;
  std::vector<AudioStamp> stamps_;
  uint64_t hash_ = 0;
  std::vector<std::pair<std::string, Parameter>> best_;  // on the CPU
  double best_cer_ = INFINITY;
  int64_t best_step_ = -1;
};

}  // namespace reel::speech
