#pragma once

#include <reel/speech/augment.hpp>
#include <reel/speech/recognizer.hpp>

namespace reel::speech {

struct TrainOptions {
  /// 0 chooses from the size of the corpus: see `default_epochs`.
  int epochs = 0;
  uint64_t seed = 0;
  Device device{};
  double batch_seconds = 24;
  double lr = 8e-3;
  double weight_decay = 0.1;
  ModelSettings model{};
  AugmentSettings augment{};
  /// If not empty, the run keeps its checkpoint, metrics and curves there, and ends with its model.
  std::filesystem::path folder{};
  /// Goes on from the folder's checkpoint, if it has one. Otherwise a folder with a run is refused.
  bool resume = false;
  double checkpoint_seconds = 60;
};

/// Enough to hear 40 hours, but from 20 to 200.
int default_epochs(double corpus_seconds);

/// Trains a recogniser from scratch, showing its progress on standard error. `valid`, which may be
/// empty, is only scored: it has no effect on the weights.
Recognizer train_recognizer(const Corpus& train, const Corpus& valid,
                            const TrainOptions& options = {});

}  // namespace reel::speech
