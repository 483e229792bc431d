#include <kiss_fftr.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <numbers>
#include <numeric>
#include <reel/core/error.hpp>
#include <reel/speech/features/mel_bands.hpp>

namespace reel::speech {
namespace {

void check_range(const char* name, int value, int least, int most) {
  if (value < least || value > most) fail(name, " is ", value, ", not ", least, " to ", most);
}

class RealFft {
 public:
  // The library says how much memory it needs, and builds its tables in ours.
  explicit RealFft(int size) {
    size_t bytes = 0;
    kiss_fftr_alloc(size, 0, nullptr, &bytes);
    memory_.resize(bytes);
    state_ = kiss_fftr_alloc(size, 0, memory_.data(), &bytes);
  }

  void operator()(const float* samples, kiss_fft_cpx* bins) const {
    kiss_fftr(state_, samples, bins);
  }

 private:
  std::vector<std::byte> memory_;
  kiss_fftr_cfg state_;
};

// Weighted by the window, it leaves exactly nothing at 0 Hz, and a tone hardly moves it.
float weighted_mean(const float* samples, const float* window, int64_t count) {
  double sum = 0;
  double weight = 0;
  for (int64_t i = 0; i < count; ++i) {
    sum += static_cast<double>(samples[i]) * window[i];
    weight += window[i];
  }
  return weight > 0 ? static_cast<float>(sum / weight) : 0;
}

// The frames that are within 15 dB of their own mean power, much as in ITU-T P.56's active speech
// level. Dropping the quiet ones raises the mean, so it takes a few rounds.
std::vector<int64_t> active_frames(const Features& power, std::vector<int64_t> frames) {
  std::vector<double> totals(power.frames);
  for (const int64_t t : frames) totals[t] = std::reduce(power.frame(t), power.frame(t + 1), 0.0);
  for (size_t dropped = 1; dropped > 0;) {
    double sum = 0;
    for (const int64_t t : frames) sum += totals[t];
    const double least = sum / static_cast<double>(frames.size()) / active_margin;
    dropped = std::erase_if(frames, [&](int64_t t) { return totals[t] < least; });
  }
  return frames;
}

double mean_of(const Features& features, const std::vector<int64_t>& frames) {
  double sum = 0;
  for (const int64_t t : frames)
    sum = std::accumulate(features.frame(t), features.frame(t + 1), sum);
  return sum / static_cast<double>(std::ssize(frames) * features.bands);
}

Features band_powers(const std::vector<float>& samples, const FeatureSettings& settings,
                     bool remove_dc) {
  settings.check();
  const int width = settings.sample_rate * settings.window_ms / 1000;
  const int hop = settings.sample_rate * settings.hop_ms / 1000;
  const auto fft_size = static_cast<int>(std::bit_ceil(static_cast<unsigned>(width)));
  const RealFft fft(fft_size);
  const std::vector<BinTarget> targets = bin_targets(fft_size, settings);
  std::vector<float> window(width);
  for (int i = 0; i < width; ++i) {
    window[i] = static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / width));
  }

  Features features(std::ssize(samples) / hop + 1, settings.mels);
  std::vector<float> frame(fft_size);
  std::vector<kiss_fft_cpx> bins(targets.size());
  std::vector<float> bands(settings.mels + 2);
  for (int64_t t = 0; t < features.frames; ++t) {
    const int64_t start = t * hop - width / 2;
    const int64_t first = std::max<int64_t>(start, 0);
    const int64_t end = std::min(start + width, std::ssize(samples));
    const float offset =
        remove_dc ? weighted_mean(samples.data() + first, &window[first - start], end - first) : 0;
    std::ranges::fill(frame, 0.F);
    for (int64_t at = first; at < end; ++at)
      frame[at - start] = (samples[at] - offset) * window[at - start];
    fft(frame.data(), bins.data());
    std::ranges::fill(bands, 0.F);
    for (size_t k = 0; k < bins.size(); ++k) {
      const float power = bins[k].r * bins[k].r + bins[k].i * bins[k].i;
      bands[targets[k].upper] += power * targets[k].share;
      bands[targets[k].upper - 1] += power * (1 - targets[k].share);
    }
    std::copy_n(bands.begin() + 1, settings.mels, features.frame(t));
  }
  return features;
}

}  // namespace

void FeatureSettings::check() const {
  check_range("sample_rate", sample_rate, 1000, 192000);
  check_range("mels", mels, 1, 512);
  check_range("window_ms", window_ms, 4, 1000);
  check_range("hop_ms", hop_ms, 1, 1000);
}

int64_t FeatureSettings::frames_in(double seconds) const {
  return std::llround(seconds * sample_rate) / hop() + (waveform ? 0 : 1);
}

Features mel_spectrogram(const std::vector<float>& samples, const FeatureSettings& settings) {
  return band_powers(samples, settings, false);
}

Features log_mel(const std::vector<float>& samples, const FeatureSettings& settings) {
  Features features = band_powers(samples, settings, settings.remove_dc);
  std::vector<int64_t> measured(features.frames);
  std::iota(measured.begin(), measured.end(), 0);
  if (settings.active_level) measured = active_frames(features, std::move(measured));
  const auto floor = static_cast<float>(mean_of(features, measured) * floor_share + 1e-20);
  if (!std::isfinite(floor)) fail("the samples are too large for audio");
  for (float& value : features.values) value = std::log(value + floor);
  const auto level = static_cast<float>(mean_of(features, measured));
  for (float& value : features.values) value = (value - level) / usual_spread;
  return features;
}

Features features_of(const std::vector<float>& samples, const FeatureSettings& settings) {
  if (!settings.waveform) return log_mel(samples, settings);
  Features features(std::ssize(samples), 1);
  double mean = 0;
  double scale = 1;
  if (settings.normalize) {
    const auto count = static_cast<double>(samples.size());
    mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
    double squares = 0;
    for (const float sample : samples) squares += (sample - mean) * (sample - mean);
    scale = 1 / std::sqrt(squares / count + 1e-7);
  }
  std::ranges::transform(samples, features.values.begin(),
                         [=](float sample) { return static_cast<float>((sample - mean) * scale); });
  return features;
}

}  // namespace reel::speech
