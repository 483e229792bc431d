// What `log_mel` shares with its form in tensor operations.
#pragma once

#include <algorithm>
#include <cmath>
#include <reel/speech/features.hpp>

namespace reel::speech {

inline constexpr double active_margin = 32;  // 15 dB
inline constexpr double floor_share =
    1e-4;  // of the mean power: what is 40 dB down counts as silence
inline constexpr float usual_spread = 3;

/// The triangles overlap by half, so a bin feeds two neighbours: `upper` gets `share` of it, and
/// the band below gets the rest. Bands are counted from 1 here, with a spare at each end.
struct BinTarget {
  int upper;
  float share;
};

inline std::vector<BinTarget> bin_targets(int fft_size, const FeatureSettings& settings) {
  const auto mel = [](double hertz) { return std::log1p(hertz / 700); };
  const double spacing = mel(settings.sample_rate / 2.0) / (settings.mels + 1);
  std::vector<BinTarget> targets;
  for (int bin = 0; bin <= fft_size / 2; ++bin) {
    const double place = mel(static_cast<double>(bin) * settings.sample_rate / fft_size) / spacing;
    const int lower = std::min(static_cast<int>(place), settings.mels);
    targets.push_back({lower + 1, static_cast<float>(std::min(place - lower, 1.0))});
  }
  return targets;
}

}  // namespace reel::speech
