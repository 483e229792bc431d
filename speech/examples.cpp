#include <reel/core/device.hpp>
#include <reel/core/log.hpp>
#include <reel/core/shape.hpp>
#include <reel/speech/examples.hpp>
#include <reel/training/loader.hpp>

namespace reel::speech {

Features read_features(const AudioSource& audio, const FeatureSettings& settings) {
  const std::vector<float> samples = read_audio(audio, settings.sample_rate);
  return naming_errors(audio.path, [&] { return log_mel(samples, settings); });
}

int64_t for_each_example(const Corpus& corpus, const FeatureSettings& settings,
                         const std::function<void(Example)>& use) {
  settings.check();
  const auto read = [&](int64_t i) { return read_features(corpus[i].audio, settings); };
  training::Loader loader(std::ssize(corpus), read,
                          {.workers = num_threads(), .prefetch = 4 * num_threads()});
  int64_t skipped = 0;
  for (const Utterance& utterance : corpus) {
    std::optional<Features> features;
    try {
      features = loader.next();
    } catch (const Error& error) {
      logging::warn(utterance.origin, ": ", error.what(), "; skipped");
      ++skipped;
    }
    if (features) use({utterance, *std::move(features)});
  }
  return skipped;
}

int suitable_sample_rate(const Corpus& corpus) {
  constexpr int64_t probes = 200;
  int64_t wide_less_narrow = 0;
  for (size_t i = 0; i < corpus.size(); i += ceil_div(std::ssize(corpus), probes)) {
    try {
      wide_less_narrow += sample_rate_of(corpus[i].audio.path) >= 16000 ? 1 : -1;
    } catch (const Error& error) {
      logging::debug(error.what());  // it is named when it is read
    }
  }
  return wide_less_narrow >= 0 ? 16000 : 8000;
}

}  // namespace reel::speech
