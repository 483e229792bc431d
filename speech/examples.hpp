#pragma once

#include <functional>
#include <reel/speech/corpus.hpp>
#include <reel/speech/features.hpp>

namespace reel::speech {

/// An utterance as a model takes it.
struct Example {
  Utterance utterance;
  Features features;
};

/// `log_mel` of `read_audio`.
Features read_features(const AudioSource& audio, const FeatureSettings& settings);

/// Calls `use` with each readable utterance, in order, while other threads read ahead. Each of the
/// others is named in a warning. Returns how many those were.
int64_t for_each_example(const Corpus& corpus, const FeatureSettings& settings,
                         const std::function<void(Example)>& use);

/// 16 kHz, or 8 kHz for a corpus that is mostly below 16 kHz and so has nothing in the upper bands.
int suitable_sample_rate(const Corpus& corpus);

}  // namespace reel::speech
