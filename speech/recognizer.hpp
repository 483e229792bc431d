#pragma once

#include <filesystem>
#include <reel/speech/alphabet.hpp>
#include <reel/speech/corpus.hpp>
#include <reel/speech/features.hpp>
#include <reel/speech/model.hpp>
#include <reel/speech/scoring.hpp>

namespace reel::speech {

/// All that turns audio into text: what a model folder holds.
class Recognizer {
 public:
  /// With random weights, in evaluation mode.
  Recognizer(const FeatureSettings& features, Alphabet alphabet, const ModelSettings& settings = {},
             Device device = {});

  /// Reads `model.json` and `model.safetensors`. docs/formats.md describes them.
  static Recognizer load(const std::filesystem::path& folder, Device device = {});
  /// Makes the folder if it must, and replaces a model that is in it.
  void save(const std::filesystem::path& folder);
  /// Whether the folder has a model's files.
  static bool is_saved_in(const std::filesystem::path& folder);

  /// By greedy decoding.
  std::string transcribe(const AudioSource& audio) const;
  std::string transcribe(const Features& features) const;

  const FeatureSettings& features() const { return features_; }
  const Alphabet& alphabet() const { return alphabet_; }
  ConvModel& model() { return model_; }
  Device device() const { return device_; }

 private:
  FeatureSettings features_;
  Alphabet alphabet_;
  ModelSettings settings_;
  ConvModel model_;
  Device device_;
};

struct Transcript {
  std::string reference, hypothesis;
};

struct Evaluation {
  ErrorRates rates;
  std::vector<Transcript> transcripts;  // of the utterances that were scored, in order
  int64_t skipped = 0;                  // the unreadable ones, each named in a warning
};

/// Throws if no utterance can be read.
Evaluation evaluate(const Recognizer& recognizer, const Corpus& corpus);

/// The length to which a batch of that many frames is padded: one of 8 for each doubling, since
/// the libraries make a plan for each shape of a convolution.
int64_t padded_frames(int64_t frames);

}  // namespace reel::speech
