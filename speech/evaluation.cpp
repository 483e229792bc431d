#include <reel/core/log.hpp>
#include <reel/speech/evaluation.hpp>

namespace reel::speech {

Evaluation evaluate(const Recognizer& recognizer, const Corpus& corpus, const Decoder& decoder) {
  const Normalization form = recognizer.settings().normalization;
  Evaluation result;
  for (const Utterance& utterance : corpus) {
    try {
      Transcript transcript{utterance, normalize_text(utterance.text, form),
                            normalize_text(recognizer.transcribe(utterance.audio, decoder), form)};
      transcript.rates.add(transcript.reference, transcript.hypothesis);
      result.rates += transcript.rates;
      result.transcripts.push_back(std::move(transcript));
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      logging::warn(result.skipped.emplace_back(message(utterance.origin, ": ", error.what())),
                    "; skipped");
    }
  }
  if (result.transcripts.empty()) fail("none of the ", corpus.size(), " utterances can be read");
  return result;
}

}  // namespace reel::speech
