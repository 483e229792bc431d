// The tokens that steer Whisper's decoder.
#pragma once

#include <reel/speech/models/family.hpp>

namespace reel::speech {

/// Those of text all come before `end`.
struct WhisperTokens {
  /// Throws if the tokenizer lacks one.
  WhisperTokens(const PublishedSettings& described, int64_t layers, int64_t heads);

  /// What comes before the text. An English model has no language and no task in it.
  std::vector<int64_t> opening(const std::string& language) const;

  int64_t end, start, previous, no_speech, no_timestamps, transcribe;
  std::map<std::string, int64_t> languages;  // by code; empty for an English model
  /// That of its fine-tuning, if any. It stands unless the model is sure of another.
  std::string presumed_language;
  /// Never written, as they begin remarks such as [Music]; and never written first.
  std::vector<int> suppressed, suppressed_first;
  /// The layers and heads whose attention follows the speech.
  std::vector<std::vector<int>> alignment_heads;
};

}  // namespace reel::speech
