#include <algorithm>
#include <cmath>
#include <numbers>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/speech/decoding/loudness.hpp>

namespace reel::speech {

// The band is what lies between two smoothings of the samples, at 200 Hz and at 2 kHz.
Loudness::Loudness(std::span<const float> samples, int rate)
    : hop_(rate / 100), frame_seconds_(static_cast<double>(hop_) / rate) {
  const auto pace = [&](double hertz) {
    return 1 - std::exp(-2 * std::numbers::pi * hertz / rate);
  };
  const double slow_pace = pace(200), fast_pace = pace(2000);
  double slow = samples.empty() ? 0 : samples[0], fast = slow;
  for (; std::ssize(samples) >= hop_; samples = samples.subspan(hop_)) {
    double power = 0;
    for (const float sample : samples.first(hop_)) {
      constexpr double tiny = 1e-20;  // keeps silence from decaying into slow, subnormal numbers
      slow += slow_pace * (sample + tiny - slow);
      fast += fast_pace * (sample + tiny - fast);
      power += (fast - slow) * (fast - slow);
    }
    sums_.push_back(sums_.back() + power / static_cast<double>(hop_));
  }
  std::vector<double> levels(frames());
  for (int64_t t = 0; t < frames(); ++t) levels[t] = mean_around(t, 2);
  if (levels.empty()) return;
  std::ranges::sort(levels);
  floor_ = levels[levels.size() / 20];
  loudest_ = levels.back();
  // A quarter of the way up in decibels, but at most 40 dB below the loudest.
  threshold_ = std::max(std::pow(floor_, 0.75) * std::pow(loudest_, 0.25), loudest_ * 1e-4);
}

double Loudness::mean_around(int64_t frame, int64_t reach) const {
  const int64_t first =
      std::clamp<int64_t>(frame - reach, 0, std::max<int64_t>(frames() - 2 * reach - 1, 0));
  const int64_t end = std::min(first + 2 * reach + 1, frames());
  return (sums_[end] - sums_[first]) / static_cast<double>(std::max<int64_t>(end - first, 1));
}

double Loudness::last_pause() const {
  int64_t start = frames();
  while (start > 0 && is_quiet(start - 1)) --start;
  return static_cast<double>(frames() - start) * frame_seconds_;
}

// The nearer frames count more, so that a cut does not fall at the edge of a short pause.
int64_t Loudness::quietest(int64_t first, int64_t last, int64_t step) const {
  const auto level = [&](int64_t place) {
    return mean_around(place / hop_, 20) + mean_around(place / hop_, 5);
  };
  int64_t best = round_up(first, step);
  for (int64_t place = best; place <= last; place += step)
    best = level(place) <= level(best) ? place : best;
  return best;
}

void Loudness::tighten(Word& word) const {
  const auto frame_at = [&](double time) {
    return std::min<int64_t>(std::llround(time / frame_seconds_), frames());
  };
  int64_t first = frame_at(word.start);
  int64_t end = frame_at(word.end);
  while (first < end && is_quiet(first)) ++first;
  while (first < end && is_quiet(end - 1)) --end;
  if (first == end) return;
  word.start = static_cast<double>(first) * frame_seconds_;
  word.end = static_cast<double>(end) * frame_seconds_;
}

}  // namespace reel::speech
