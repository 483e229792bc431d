#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/spectrogram.hpp>
#include <reel/speech/features/mel_front_end.hpp>

namespace reel::speech {

MelFrontEnd::MelFrontEnd(int64_t bands, int64_t fft_size, int64_t period, Device device)
    : window_(fft::hann_window(window, {.periodic = period == window, .device = device})),
      filters_(fft::mel_filters(bands, fft_size, rate, {.device = device})),
      fft_size_(fft_size) {}

Tensor MelFrontEnd::operator()(const Tensor& samples) const {
  const Autocast off(DType::float32);
  const Complex bins = fft::rfft(samples.unfold(1, window, hop) * window_, {.n = fft_size_});
  return linear(squared_abs(bins), filters_);
}

Tensor spec_augment(const Tensor& features, const TuningMode& mode) {
  const auto draw = [&](int64_t count) {
    return rand({features.size(0), count, 1}, {.device = features.device()});
  };
  const int64_t frames = features.size(1), bands = features.size(2);
  const Tensor widths = draw(2) * mode.band_mask * bands;
  const Tensor places = arange(bands, features.device()) + 0.5 - draw(2) * (bands - widths);
  Tensor is_masked = any((places >= 0) & (places < widths), 1, true);
  if (mode.frame_mask > 0) {
    // As many frames as runs of up to `frame_mask` in each 100 would mask.
    const int64_t runs = frames / mode.frame_mask + 1;
    const Tensor by_run =
        (draw(runs) < mode.frame_mask / 200.0).expand({features.size(0), runs, mode.frame_mask});
    is_masked = is_masked | by_run.flatten(1).slice(1, 0, frames).unsqueeze(2);
  }
  return where(is_masked, 0, features);
}

}  // namespace reel::speech
