// Where a recording is quiet.
#pragma once

#include <reel/speech/decoding.hpp>
#include <span>

namespace reel::speech {

/// The power of some samples in the band of speech, every 10 ms. Places are counted in samples.
class Loudness {
 public:
  Loudness(std::span<const float> samples, int rate);

  /// Speech rises and falls. Silence, hiss, hum and a steady tone do not.
  bool varies() const { return loudest_ > 2 * floor_ && loudest_ > 1e-10; }
  /// Whether something stands well out from the background.
  bool has_sound() const { return loudest_ > 6 * floor_ && loudest_ > 1e-8; }
  /// The seconds at its end in which nothing does.
  double last_pause() const;
  /// The middle of the quietest 0.4 s, at a multiple of `step` from `first` to `last`.
  int64_t quietest(int64_t first, int64_t last, int64_t step) const;
  /// Takes the quiet off each end of a word, whose times count from the first sample.
  void tighten(Word& word) const;

 private:
  double mean_around(int64_t frame, int64_t reach) const;
  bool is_quiet(int64_t frame) const { return mean_around(frame, 2) < threshold_; }
  int64_t frames() const { return std::ssize(sums_) - 1; }

  int64_t hop_;
  double frame_seconds_;
  std::vector<double> sums_{0};  // of the frames before each
  double floor_ = 0, loudest_ = 0, threshold_ = 0;
};

}  // namespace reel::speech
