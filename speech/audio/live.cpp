#include <soxr.h>

#include <cmath>
#include <numeric>
#include <reel/speech/audio.hpp>
#include <reel/speech/audio/codec.hpp>
#include <utility>

namespace reel::speech {

struct LiveAudio::State {
  std::unique_ptr<LiveCodec> decoder;
  int rate, stream_rate = 0;
  std::unique_ptr<soxr, decltype(&soxr_delete)> resampler{nullptr, soxr_delete};
  std::vector<float> ready{};
  bool has_ended = false;

  // With no samples, it gives up what it has held back.
  void resample(const std::vector<float>& mono) {
    const size_t before = ready.size();
    size_t count =
        mono.size() * rate / stream_rate + static_cast<size_t>(soxr_delay(resampler.get())) + 2;
    ready.resize(before + count);
    if (const soxr_error_t error =
            soxr_process(resampler.get(), mono.empty() ? nullptr : mono.data(), mono.size(),
                         nullptr, &ready[before], count, &count))
      fail("cannot resample from ", stream_rate, " to ", rate, " Hz: ", error);
    ready.resize(before + count);
  }

  void read_more() {
    std::vector<float> samples;
    const Section section = decoder->read(samples);
    has_ended = section.frames == 0;
    if (has_ended && !resampler) fail("it has no samples");
    if (resampler && section.rate != stream_rate) resample({});
    if (has_ended) return;
    if (std::exchange(stream_rate, section.rate) != section.rate) {
      check_rate(stream_rate);
      resampler.reset(soxr_create(stream_rate, rate, 1, nullptr, nullptr, nullptr, nullptr));
      if (!resampler) throw std::bad_alloc();
    }
    for (int64_t i = 0; i < section.frames; ++i) {
      const float* frame = &samples[i * section.channels];
      samples[i] = std::accumulate(frame, frame + section.channels, 0.F) /
                   static_cast<float>(section.channels);
      if (!std::isfinite(samples[i])) fail("it has samples that are not finite");
    }
    samples.resize(section.frames);
    resample(samples);
  }
};

LiveAudio::LiveAudio(int descriptor, int sample_rate, int raw_rate) {
  check_rate(sample_rate);
  const auto open = reinterpret_cast<decltype(&reel_open_stream)>(ffmpeg_entry("reel_open_stream"));
  state_ =
      std::make_unique<State>(std::unique_ptr<LiveCodec>(open(descriptor, raw_rate)), sample_rate);
}

LiveAudio::~LiveAudio() = default;

void LiveAudio::append(std::vector<float>& samples, int64_t count) {
  std::vector<float>& ready = state_->ready;
  while (std::ssize(ready) < count && !state_->has_ended) state_->read_more();
  const auto end = ready.begin() + std::min(count, std::ssize(ready));
  samples.insert(samples.end(), ready.begin(), end);
  ready.erase(ready.begin(), end);
}

}  // namespace reel::speech
