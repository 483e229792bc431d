#include <reel/core/log.hpp>
#include <reel/speech/evaluation.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/survey.hpp>
#include <reel/speech/transcriber.hpp>

namespace reel::speech {

Evaluation evaluate(const Recognizer& recognizer, const Corpus& corpus, const Decoder& decoder,
                    const std::optional<Normalization>& form) {
  Normalization own = recognizer.settings().normalization;
  if (published(recognizer.settings()) != nullptr) own.form = Normalization::standard;
  Evaluation result{.form = form.value_or(own).decided_by(texts_of(corpus))};
  std::vector<AudioSource> recordings(corpus.size());
  std::ranges::transform(corpus, recordings.begin(), &Utterance::audio);
  Transcriber transcriber(recognizer, std::move(recordings), {decoder, false});
  for (const Utterance& utterance : corpus) {
    try {
      const std::string heard = transcriber.next().text;
      Transcript transcript{utterance, normalize_text(utterance.text, result.form),
                            normalize_text(heard, result.form)};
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

std::string to_string(const Evaluation& evaluation) {
  const auto& [rates, transcripts, skipped, form] = evaluation;
  if (skipped.empty()) return to_string(rates);
  return message("Incomplete, of only ", transcripts.size(), " of ",
                 transcripts.size() + skipped.size(), " utterances: ", rates);
}

}  // namespace reel::speech
