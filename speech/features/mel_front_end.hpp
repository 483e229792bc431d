// The spectrogram that published models begin with, of a batch and on its device.
#pragma once

#include <reel/autograd/arrangement.hpp>
#include <reel/speech/model.hpp>

namespace reel::speech {

/// At 16 kHz, with Hann windows of 25 ms every 10 ms, and the bands of Slaney's Auditory Toolbox.
class MelFrontEnd {
 public:
  static constexpr int64_t rate = 16000, window = 400, hop = 160;

  /// `period` is that of the window's cosine: 400 for a periodic window, or 399 for a symmetric
  /// one.
  MelFrontEnd(int64_t bands, int64_t fft_size, int64_t period, Device device);

  /// From samples [batch, count], with half a window more at each end, to the bands' powers [batch,
  /// frames, bands], in float32.
  Tensor operator()(const Tensor& samples) const;

  /// [bands, bins]
  const Tensor& filters() const { return filters_; }

 private:
  Tensor window_, filters_;
  int64_t fft_size_;
};

/// Features [batch, frames, bands] with two runs of bands, and some runs of frames, set to 0.
Tensor spec_augment(const Tensor& features, const TuningMode& mode);

}  // namespace reel::speech
