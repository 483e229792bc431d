// The two ways in which a recording of any length goes through an encoder.
#pragma once

#include <reel/speech/recognizer.hpp>

namespace reel::speech {

/// For our models and wav2vec2, whose frames need only a few seconds around them: the outputs
/// [frames, width] of overlapping windows, on the CPU.
Tensor encode_in_windows(const Recognizer& recognizer, const AudioSource& audio);

/// In samples: the model's window, or else 30 s.
inline int64_t longest_clip(const Recognizer& recognizer) {
  const int64_t window = recognizer.model().window();
  return window > 0 ? window : int64_t{30} * recognizer.settings().features.sample_rate;
}

/// Samples from one of the encoder's output frames to the next.
inline int64_t frame_samples(const Recognizer& recognizer) {
  return recognizer.model().stride() * recognizer.settings().features.hop();
}

/// For the published families, which learnt from whole sentences: clips that end in pauses, at
/// multiples of `frame_samples`.
class Clips {
 public:
  Clips(const Recognizer& recognizer, const AudioSource& audio);

  bool is_done() const { return is_done_; }
  /// Of the next clip, in seconds from the start of the file.
  double time() const { return offset_ + static_cast<double>(taken_) / rate_; }
  std::vector<float> next();

 private:
  std::filesystem::path path_;
  double offset_;
  int rate_;
  int64_t step_, longest_, whole_, taken_ = 0;
  AudioReader reader_;
  std::vector<float> samples_;
  bool is_done_ = false;
};

}  // namespace reel::speech
