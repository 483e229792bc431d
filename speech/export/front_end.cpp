#include <bit>
#include <numbers>
#include <numeric>
#include <reel/autograd/operations.hpp>
#include <reel/speech/export/front_end.hpp>
#include <reel/speech/features/mel_bands.hpp>

namespace reel::speech {
namespace {

using std::numbers::pi;

Tensor steps(int64_t count) { return arange(count).to(DType::float64); }

// [new samples in a step, 1, taps]: a sinc under a Hann window, with about the band that soxr
// passes.
Tensor resampling_kernel(int64_t step, int64_t phases) {
  const double band =
      0.955 * std::min(1.0, static_cast<double>(phases) / static_cast<double>(step));
  const auto reach = static_cast<int64_t>(48 / band);
  const Tensor gaps = steps(2 * reach + step) - reach - steps(phases).unsqueeze(1) * step / phases;
  const Tensor sinc = where(gaps == 0, band, sin(pi * band * gaps) / (pi * gaps));
  return (sinc * square(cos(pi / 2 * clamp(gaps / reach, -1, 1)))).unsqueeze(1).to(DType::float32);
}

}  // namespace

GraphFrontEnd::GraphFrontEnd(const FeatureSettings& settings, int rate)
    : settings_(settings), step_(rate / std::gcd(rate, settings.sample_rate)) {
  if (rate != settings.sample_rate)
    phases_ = resampling_kernel(step_, settings.sample_rate * step_ / rate);
  if (settings.waveform) return;
  const int width = settings.sample_rate * settings.window_ms / 1000;
  const auto fft_size = static_cast<int>(std::bit_ceil(static_cast<unsigned>(width)));
  const std::vector<BinTarget> targets = bin_targets(fft_size, settings);
  const int64_t bins = std::ssize(targets);
  const Tensor window = 0.5 - 0.5 * cos(2 * pi * steps(width) / width);
  const Tensor angles = outer(steps(bins), 2 * pi * steps(width) / fft_size);
  window_ = window.to(DType::float32);
  waves_ = (cat({cos(angles), sin(angles)}) * window).to(DType::float32);
  std::vector<float> shares((settings.mels + 2) * bins);
  for (int64_t bin = 0; bin < bins; ++bin) {
    shares[targets[bin].upper * bins + bin] = targets[bin].share;
    shares[(targets[bin].upper - 1) * bins + bin] = 1 - targets[bin].share;
  }
  filters_ = tensor(shares, {settings.mels + 2, bins}).slice(0, 1, -1).clone();
}

Tensor GraphFrontEnd::resampled(const Tensor& samples) const {
  if (!phases_.defined()) return samples;
  const ConvOptions options{.stride = step_, .padding = (phases_.size(2) - step_) / 2};
  return conv1d(samples.unsqueeze(2), phases_, {}, options).flatten(1);
}

Tensor GraphFrontEnd::band_powers(const Tensor& samples) const {
  const int64_t width = window_.size(0);
  const auto framed = [&](const Tensor& x) {
    return pad(x, 1, width / 2, width - width / 2).unfold(1, width, settings_.hop()).clone();
  };
  Tensor frames = framed(samples);
  if (settings_.remove_dc) {
    const Tensor inside = framed(ones({1, samples.size(1)}));
    frames -=
        inside * sum(frames * window_, 2, true) / maximum(sum(inside * window_, 2, true), 1e-30);
  }
  const std::vector<Tensor> parts = chunk(linear(frames, waves_), 2, -1);
  return linear(square(parts[0]) + square(parts[1]), filters_);
}

Tensor GraphFrontEnd::operator()(const Tensor& samples) const {
  const Tensor x = resampled(samples);
  if (settings_.waveform && !settings_.normalize) return x.unsqueeze(2);
  if (settings_.waveform) {
    const Tensor centred = x - mean(x, 1, true);
    return (centred * rsqrt(mean(square(centred), 1, true) + 1e-7)).unsqueeze(2);
  }
  const Tensor powers = band_powers(x);
  const Tensor levels = mean(powers, 2, true);
  Tensor active = ones_like(levels);
  const auto over_active = [&](const Tensor& each) {
    return sum(each * active, 1, true) / sum(active, 1, true);
  };
  // The host goes on until no frame is dropped, which takes speech about four rounds.
  constexpr int rounds = 16;
  for (int round = 0; round < rounds && settings_.active_level; ++round)
    active = (levels >= over_active(levels) / active_margin).to(DType::float32);
  const Tensor logarithms = log(powers + (over_active(levels) * floor_share + 1e-20));
  return (logarithms - over_active(mean(logarithms, 2, true))) / usual_spread;
}

}  // namespace reel::speech
