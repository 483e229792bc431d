#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/core/log.hpp>
#include <reel/speech/decoding/long_audio.hpp>
#include <reel/speech/decoding/loudness.hpp>

namespace reel::speech {

Tensor encode_in_windows(const Recognizer& recognizer, const AudioSource& audio) {
  // In seconds. A window's first and last frames only give context to the rest.
  constexpr double longest_whole = 36, window = 26, context = 3;
  const int64_t step = frame_samples(recognizer);
  const auto frames_in = [&](double seconds) {
    return std::max<int64_t>(1, std::llround(seconds / recognizer.frame_seconds()));
  };
  const int64_t margin = frames_in(context);
  const int64_t kept = frames_in(window - 2 * context);
  const int64_t window_samples = (kept + 2 * margin) * step;
  const int64_t whole_samples = std::max(frames_in(longest_whole) * step, window_samples);
  AudioReader reader(audio, recognizer.settings().features.sample_rate);
  std::vector<float> samples;
  std::vector<Tensor> parts;
  for (bool last = false; !last;) {
    const int64_t most = parts.empty() ? whole_samples : window_samples;
    reader.append(samples, most + 1 - std::ssize(samples));
    last = std::ssize(samples) <= most;
    const std::vector<float> clip(samples.begin(),
                                  last ? samples.end() : samples.begin() + window_samples);
    const auto [outputs, frames] =
        naming_errors(audio.path, [&] { return recognizer.encode({clip}); });
    parts.push_back(outputs[0]
                        .slice(0, parts.empty() ? 0 : margin, last ? frames[0] : margin + kept)
                        .to(Device::cpu()));
    if (!last) samples.erase(samples.begin(), samples.begin() + kept * step);
  }
  if (!reader.warning().empty()) logging::warn(audio.path, ": ", reader.warning());
  return cat(parts);
}

// A recording of up to 4 / 3 of the longest clip stays whole, if the model can take that.
Clips::Clips(const Recognizer& recognizer, const AudioSource& audio)
    : path_(audio.path),
      offset_(audio.offset),
      rate_(recognizer.settings().features.sample_rate),
      step_(frame_samples(recognizer)),
      longest_(longest_clip(recognizer)),
      whole_(recognizer.model().window() > 0 ? longest_ : longest_ * 4 / 3),
      reader_(audio, rate_) {}

// It looks ahead, so that the last clip has at least a third of the longest.
std::vector<float> Clips::next() {
  reader_.append(samples_, longest_ * 4 / 3 + 1 - std::ssize(samples_));
  is_done_ = std::ssize(samples_) <= (taken_ == 0 ? whole_ : longest_);
  if (is_done_ && !reader_.warning().empty()) logging::warn(path_, ": ", reader_.warning());
  const int64_t count =
      is_done_ ? std::ssize(samples_)
               : Loudness(samples_, rate_)
                     .quietest(longest_ / 2,
                               std::min(longest_, std::ssize(samples_) - longest_ / 3), step_);
  std::vector<float> clip(samples_.begin(), samples_.begin() + count);
  samples_.erase(samples_.begin(), samples_.begin() + count);
  taken_ += count;
  return clip;
}

}  // namespace reel::speech
