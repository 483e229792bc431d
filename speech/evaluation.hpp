#pragma once

#include <reel/speech/corpus.hpp>
#include <reel/speech/recognizer.hpp>
#include <reel/speech/scoring.hpp>

namespace reel::speech {

struct Transcript {
  Utterance utterance;
  std::string reference, hypothesis;  // both in the form that is scored
  ErrorRates rates;
};

struct Evaluation {
  ErrorRates rates;
  std::vector<Transcript> transcripts;  // of the utterances that were scored, in order
  std::vector<std::string> skipped;     // why, for each that could not be read; each is logged too
  Normalization form{};
};

/// Its rates, after a warning if they are not those of the whole corpus.
REEL_API std::string to_string(const Evaluation& evaluation);

/// Throws if no utterance can be read. If some cannot, `skipped` has them, and the rates do not.
/// Text is scored in the model's own `form`, or for a published family in the standard one.
REEL_API Evaluation evaluate(const Recognizer& recognizer, const Corpus& corpus,
                             const Decoder& decoder = {},
                             const std::optional<Normalization>& form = {});

/// Writes one HTML page that needs no other file: the scores, the training curves if `model_folder`
/// has them, the worst utterances with their differences, and the spectrogram of the worst with its
/// words.
REEL_API void write_report(const Evaluation& evaluation, const Recognizer& recognizer,
                           const std::filesystem::path& model_folder,
                           const std::filesystem::path& path, const Decoder& decoder = {});
/// Whether `write_report` wrote that file.
REEL_API bool is_report(const std::filesystem::path& path);

}  // namespace reel::speech
