#pragma once

#include <reel/speech/augment.hpp>
#include <reel/speech/corpus.hpp>
#include <reel/speech/recognizer.hpp>

namespace reel::speech {

/// What is 0 or empty here follows from the size of the corpus, as docs/speech.md shows.
struct REEL_API TrainOptions {
  /// 0 is enough to hear `hours` of audio, but from `least_epochs` to 200.
  int epochs = 0;
  uint64_t seed = 0;
  Device device{};
  /// Of all ranks together.
  double batch_seconds = 0;
  /// By default it suits the model, and whether that is new.
  std::optional<double> lr{};
  double weight_decay = 0.1;
  ModelSettings model = ConvSettings{.width = 0, .blocks = 0, .kernel = 0};
  AugmentSettings augment{};
  /// If not empty, the run keeps its checkpoint, metrics and curves there, and ends with its model.
  std::filesystem::path folder{};
  /// Goes on from the folder's checkpoint, if it has one. Otherwise a folder with a run is refused.
  bool resume = false;
  double checkpoint_seconds = 60;

  /// A model folder to fine-tune, whose own `model` and `features` then count. It gains the
  /// characters that it lacks. `fine_tuning` sets this, with a shorter run and milder settings.
  std::filesystem::path from{};
  /// A sample rate of 0 is chosen from the corpus.
  FeatureSettings features{.sample_rate = 0};
  /// By default `standard`, or that of the model that is fine-tuned.
  std::optional<Normalization> normalization{};
  /// The most SentencePiece tokens; 0 for characters.
  int pieces = 0;
  double hours = 0;
  int least_epochs = 20;
  /// A longer utterance is named and skipped.
  double max_seconds = 120;
  int cache_mib = 256;
  /// Whose rules of case apply, such as "tr", and for Whisper the language that is spoken. By
  /// default the corpus decides.
  std::string language{};
  /// By default CTC, or that of the model that is fine-tuned.
  std::optional<HeadSettings> head{};
  /// With `from`: the rank of the adapters that are trained in place of its weights, and merged
  /// into them at the end. 0 trains all weights.
  int lora = 0;
  /// Whether the ranks split the optimizer's state and its step. A run may resume either way.
  bool shard = false;

  /// "small", which is the defaults, or "conformer".
  static TrainOptions preset(const std::string& name);
  /// With `from`, which may be a name on the hub, and a recipe that suits that kind of model.
  static TrainOptions fine_tuning(const std::filesystem::path& from);
  /// Changes what a JSON file names. docs/speech.md lists the settings.
  void read(const std::filesystem::path& path);
};

/// Trains a recogniser, showing the corpus's survey and then its progress on standard error.
/// If `valid` is not empty, the result has the weights that scored best on it. Throws if most of
/// `train` cannot be used, if audio goes or changes meanwhile, or if the run collapses. Under
/// `mpirun` or `srun` the ranks share the work, and all get the model.
REEL_API Recognizer train_recognizer(const Corpus& train, const Corpus& valid,
                                     const TrainOptions& options = {});

}  // namespace reel::speech
