#include <algorithm>
#include <bit>
#include <reel/reel.hpp>
#include <reel/speech/decoding.hpp>
#include <reel/speech/examples.hpp>
#include <reel/speech/recognizer.hpp>
#include <reel/speech/text.hpp>

namespace reel::speech {
namespace {

ConvModel checked_model(const FeatureSettings& features, const Alphabet& alphabet,
                        const ModelSettings& settings) {
  features.check();
  return {features.mels, alphabet.classes(), settings};
}

}  // namespace

int64_t padded_frames(int64_t frames) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(frames)) / 8);
  return round_up(frames, std::max(step, ConvModel::stride));
}

Recognizer::Recognizer(const FeatureSettings& features, Alphabet alphabet,
                       const ModelSettings& settings, Device device)
    : features_(features),
      alphabet_(std::move(alphabet)),
      settings_(settings),
      model_(checked_model(features_, alphabet_, settings_)),
      device_(device) {
  nn::move_to(model_, device);
  nn::set_training(model_, false);
}

std::string Recognizer::transcribe(const AudioSource& audio) const {
  return transcribe(read_features(audio, features_));
}

std::string Recognizer::transcribe(const Features& features) const {
  const NoGrad unrecorded;
  const int64_t frames = features.frames;
  const Tensor x = tensor(features.values, {1, frames, features.bands}, device_);
  const Tensor logits =
      model_(pad(x, 1, 0, padded_frames(frames) - frames), tensor({frames}, device_));
  const Tensor live = logits.select(0, 0).slice(0, 0, ConvModel::output_frames(frames));
  return normalize_text(alphabet_.decode(greedy_decode(live, Alphabet::blank)));
}

Evaluation evaluate(const Recognizer& recognizer, const Corpus& corpus) {
  Evaluation result;
  result.skipped = for_each_example(corpus, recognizer.features(), [&](const Example& example) {
    result.transcripts.push_back({example.utterance.text, recognizer.transcribe(example.features)});
    result.rates.add(example.utterance.text, result.transcripts.back().hypothesis);
  });
  if (result.transcripts.empty()) fail("none of the ", corpus.size(), " utterances can be read");
  return result;
}

}  // namespace reel::speech
