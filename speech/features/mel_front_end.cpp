// The Fourier transform is a matmul, which at this size costs about 1% of the smallest encoder.
#include <cmath>
#include <numbers>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/speech/features/mel_front_end.hpp>

namespace reel::speech {
namespace {

// The scale is linear up to 1 kHz, which is 15 mels, and logarithmic from there.
const double log_step = std::log(6.4) / 27;

double hertz_of(double mel) {
  return mel < 15 ? mel * 200 / 3 : 1000 * std::exp(log_step * (mel - 15));
}

// [bands, bins]. Each triangle has an area of 1.
Tensor slaney_filters(int64_t bands, int64_t fft_size) {
  constexpr double rate = MelFrontEnd::rate;
  const double spacing =
      (15 + std::log(rate / 2 / 1000) / log_step) / static_cast<double>(bands + 1);
  const Tensor hertz = arange(fft_size / 2 + 1).to(DType::float64) * rate / fft_size;
  std::vector<Tensor> filters;
  for (int64_t band = 0; band < bands; ++band) {
    const auto corner = [&](int64_t i) {
      return hertz_of(static_cast<double>(band + i) * spacing);
    };
    const Tensor height = minimum((hertz - corner(0)) / (corner(1) - corner(0)),
                                  (corner(2) - hertz) / (corner(2) - corner(1)));
    filters.push_back(relu(height) * 2 / (corner(2) - corner(0)));
  }
  return stack(filters);
}

}  // namespace

MelFrontEnd::MelFrontEnd(int64_t bands, int64_t fft_size, int64_t period, Device device)
    : filters_(slaney_filters(bands, fft_size).to(device, DType::float32)) {
  const Tensor turns = arange(window).to(DType::float64) * (2 * std::numbers::pi);
  const Tensor angles = outer(arange(fft_size / 2 + 1), turns / fft_size);
  waves_ = (cat({cos(angles), sin(angles)}) * (0.5 - 0.5 * cos(turns / period)))
               .to(device, DType::float32);
}

Tensor MelFrontEnd::operator()(const Tensor& samples) const {
  const Autocast off(DType::float32);
  const std::vector<Tensor> parts =
      chunk(linear(samples.unfold(1, window, hop).contiguous(), waves_), 2, -1);
  return linear(square(parts[0]) + square(parts[1]), filters_);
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
