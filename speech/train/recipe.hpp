// What the trainer takes from its options.
#pragma once

#include <reel/optim/optimizers.hpp>
#include <reel/speech/trainer.hpp>

namespace reel::speech {

/// Throws for a value out of range.
REEL_API void check_recipe(const TrainOptions& options);

/// The one that is asked for, or else one that suits the model.
REEL_API double learning_rate(const TrainOptions& options, const ModelSettings& model);

/// How a run trains: its options, and for those that are left open, what suits the corpus.
class REEL_API Recipe {
 public:
  /// Version 1 is that of Reel 0.1, whose checkpoints resume with it.
  static constexpr int latest = 2;

  /// `start` is the model of `options.from`.
  Recipe(TrainOptions options, double corpus_seconds, int version = latest,
         const Recognizer* start = nullptr);

  /// With `hours`, `batch_seconds` and the model's size filled in.
  const TrainOptions& options() const { return options_; }
  int epochs(double usable_seconds) const;
  optim::AdamW optimizer(Recognizer& recognizer, int64_t steps) const;
  /// Has the optimizer train the weights of a large model's classes faster, so that new ones catch
  /// up.
  void note_new_classes() { has_new_classes_ = true; }
  /// For `AcousticModel::with_context`.
  optim::Schedule context(int64_t steps) const;

  /// Names each value that a resumed run must keep.
  void name_settings(nn::Visitor& v, const RecognizerSettings& settings) const;

 private:
  TrainOptions options_;
  int version_;
  bool has_new_classes_ = false;
};

}  // namespace reel::speech
