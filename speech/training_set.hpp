#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/speech/alphabet.hpp>
#include <reel/speech/augment.hpp>
#include <reel/speech/examples.hpp>

namespace reel::speech {

struct Batch {
  Tensor features;        // [batch, time, bands]
  Tensor frames;          // [batch]: each sample's input frames
  Tensor output_frames;   // [batch]: and the model's frames for those
  Tensor targets;         // [batch, labels], with room for a multiple of 64
  Tensor target_lengths;  // [batch]

  Batch to(Device device) const;
};

/// A corpus's features, held in memory, and the batches that are made from them.
class TrainingSet {
 public:
  /// Reads all the audio. An utterance that is unreadable, or too short for its text, is named in a
  /// warning and skipped. Throws if none is left.
  TrainingSet(const Corpus& corpus, const FeatureSettings& settings);

  /// Of the utterances that were kept.
  const Alphabet& alphabet() const { return alphabet_; }
  const std::vector<Example>& examples() const { return examples_; }
  double seconds() const;
  /// Its size, with a hash of its transcripts and lengths in their order.
  std::string description() const;

  /// One sample of a batch: examples that are heard one after another.
  using Sample = std::vector<int64_t>;
  using BatchPlan = std::vector<Sample>;

  /// Before its tempo is changed.
  double seconds(const BatchPlan& plan) const;

  /// An epoch, with each example once, in batches of about `batch_seconds` of audio.
  std::vector<BatchPlan> plan_epoch(double batch_seconds, const AugmentSettings& settings,
                                    Random& random) const;

  /// On the CPU. Several threads may call it at once.
  Batch make_batch(const BatchPlan& plan, const AugmentSettings& settings, Random& random) const;

 private:
  int64_t frames_of(const Sample& sample) const;
  double draw_tempo(const BatchPlan& plan, const std::vector<std::vector<int32_t>>& labels,
                    double most, Random& random) const;
  std::vector<int32_t> labels_of(const Sample& sample) const;

  double frame_seconds_;
  std::vector<Example> examples_;
  Alphabet alphabet_;
  std::string separator_;
};

}  // namespace reel::speech
