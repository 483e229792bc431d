#pragma once

#include <mutex>
#include <reel/speech/augment.hpp>
#include <reel/speech/survey.hpp>
#include <reel/speech/train/audio_stamp.hpp>
#include <reel/training/process_group.hpp>

namespace reel::speech {

struct REEL_API Batch {
  Tensor features;        // [batch, time, bands]
  Tensor frames;          // [batch]: each sample's input frames
  Tensor output_frames;   // [batch]: and the model's frames for those
  Tensor targets;         // [batch, labels]
  Tensor target_lengths;  // [batch]

  Batch to(Device device) const;
  /// Some of its samples.
  Batch slice(int64_t first, int64_t end) const;
};

struct BatchSettings {
  /// Of audio in a batch, about.
  double seconds = 24;
  AugmentSettings augment{};
  /// Features are kept up to this size, while there is memory to spare. The rest are made again
  /// from the audio when they are needed.
  int64_t cache_bytes = int64_t{256} << 20;
  /// Pads every batch to one of four lengths for each doubling, with a fixed number of samples for
  /// each. A GPU records each shape, and makes plans for it.
  bool few_shapes = false;
  /// Batches hold a multiple of this many samples.
  int ranks = 1;
};

/// The usable utterances of a corpus, and the batches that are made from them.
class REEL_API TrainingSet {
 public:
  /// The survey's lengths have been checked for the recogniser, which must outlive this. It decodes
  /// no audio.
  TrainingSet(const Survey& survey, const Recognizer& recognizer,
              const BatchSettings& settings = {});

  int64_t size() const { return std::ssize(items_); }
  const Utterance& utterance(int64_t i) const { return items_[i].utterance; }
  /// Of its transcripts and lengths, in their order.
  uint64_t hash() const;

  /// One sample of a batch: utterances that are heard one after another.
  using Sample = std::vector<int64_t>;
  using BatchPlan = std::vector<Sample>;

  /// Before its tempo is changed.
  double seconds(const BatchPlan& plan) const;
  /// With padding, about the most input frames in a rank's part of a batch, and in one sample.
  std::pair<int64_t, int64_t> most_frames() const;
  /// An epoch, with each utterance once.
  std::vector<BatchPlan> plan_epoch(Random& random) const;
  /// This rank's part of it, on the CPU. Several threads may call it at once. An utterance that
  /// turns out to be damaged is named once, and left out. It throws if most are, or if a file has
  /// gone or changed.
  Batch make_batch(const BatchPlan& whole, Random& random,
                   const training::ProcessGroup& group = {}) const;

  /// If all features fit in the cache, and in 256 MiB, each rank makes its share for all. Otherwise
  /// every rank would come to make each of them.
  void fill_cache(const training::ProcessGroup& group);
  int64_t cached_bytes() const;
  /// Throws if a file has gone or changed, though its features may be cached.
  void check_audio() const;

 private:
  struct Item {
    Utterance utterance;
    int64_t frames, labels;
    AudioStamp stamp;
  };
  struct Kept {
    std::shared_ptr<const Features> features;
    bool is_damaged = false;
  };

  std::shared_ptr<const Features> features_of(int64_t i) const;
  void leave_out(int64_t i, const std::string& problem) const;
  void keep(int64_t i, const std::shared_ptr<const Features>& features) const;
  int64_t frames_of(const Sample& sample) const;
  std::vector<int32_t> labels_of(const Sample& sample) const;
  int64_t usual_longest(const BatchPlan& whole, int ranks) const;
  double least_tempo(const BatchPlan& plan, const std::vector<std::vector<int32_t>>& labels) const;
  int64_t bucket_of(int64_t frames) const;
  double bucket_budget() const;
  int64_t label_room(int64_t time, const std::vector<std::vector<int32_t>>& labels) const;

  const Recognizer& recognizer_;
  BatchSettings settings_;
  double frame_seconds_;
  std::vector<Item> items_;
  std::string separator_;
  mutable std::mutex mutex_;
  mutable std::vector<Kept> kept_;
  mutable int64_t cached_bytes_ = 0, damaged_ = 0;
};

}  // namespace reel::speech
