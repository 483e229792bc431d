#include "commands.hpp"

#include <algorithm>
#include <reel/core/files.hpp>
#include <reel/core/printable.hpp>
#include <reel/speech/speech.hpp>
#include <reel/training/process_group.hpp>
#include <reel/training/progress.hpp>
#include <set>

#include "results.hpp"
#include "terminal.hpp"

namespace asr {

using namespace reel;
using namespace reel::speech;
namespace fs = std::filesystem;

namespace {

Device set_up(const Arguments& arguments) {
  if (arguments.threads > 0) set_num_threads(arguments.threads);
  return Device::parse(arguments.device);
}

Normalization form_of(const Arguments& arguments) {
  return parse_normalization(arguments.normalization.empty() ? "standard" : arguments.normalization,
                             arguments.language);
}

Decoder decoder_for(Recognizer& recognizer, const Arguments& arguments) {
  if (arguments.lm.empty()) {
    if (arguments.width > 0 && !recognizer.settings().head.is_transducer())
      fail("--beam requires --lm, unless the model is a transducer");
    recognizer.set_beam(std::max(arguments.width, 1));
    return {};
  }
  BeamOptions beam = arguments.beam;
  if (arguments.width > 0) beam.width = arguments.width;
  return BeamSearch(LanguageModel(arguments.lm), recognizer.alphabet(),
                    recognizer.settings().normalization, beam);
}

// Before the work. A file that is there is replaced only if it is an earlier output of the same
// kind.
void check_output(const fs::path& path, const char* kind, const std::function<bool()>& is_of_kind) {
  std::error_code ignored;
  if (!fs::is_directory(folder_of(path), ignored)) fail(path, ": its folder is not there");
  if (!fs::exists(path, ignored)) return;
  if (!fs::is_regular_file(path, ignored) || (!fs::is_empty(path, ignored) && !is_of_kind()))
    fail(path, ": it is there already, and is not ", kind, "; choose another name");
}

bool is_language_model(const fs::path& path) {
  try {
    return LanguageModel(path).order() > 0;
  } catch (const Error&) {
    return false;
  }
}

std::string format_of(const Arguments& arguments) {
  return arguments.json ? "json" : (arguments.format.empty() ? "text" : arguments.format);
}

void warn_of_unsaid(const std::string& origin, const std::vector<Word>& words) {
  const auto first = std::ranges::find(words, false, &Word::said);
  if (first == words.end()) return;
  logging::warn(origin, ": ", std::ranges::count(words, false, &Word::said), " of its ",
                words.size(), " words are not said; the first is '", first->text, "', at ",
                training::fixed_text(first->start, 2), " s");
}

}  // namespace

int inspect(const Arguments& arguments) {
  set_up(arguments);
  Survey survey(read_corpus(arguments.corpus, arguments.list), form_of(arguments));
  const TrainOptions defaults;
  survey.check_lengths(Recognizer({}, Alphabet(survey.texts())), defaults.max_seconds);
  if (!arguments.json) print(survey.report());
  for (size_t i = 0; i < survey.findings().size() && arguments.json; ++i)
    print(printable(survey.findings()[i].json()) + "\n");
  return 0;
}

int train(const Arguments& arguments) {
  training::ProcessGroup::join();
  TrainOptions options =
      arguments.from.empty()
          ? TrainOptions::preset(arguments.preset.empty() ? "small" : arguments.preset)
          : TrainOptions::fine_tuning(arguments.from);
  if (!arguments.settings.empty()) options.read(arguments.settings);
  if (!arguments.head.empty())
    (options.head ? *options.head : options.head.emplace()).type = arguments.head;
  if (arguments.epochs > 0) options.epochs = arguments.epochs;
  if (arguments.pieces > 0) options.pieces = arguments.pieces;
  if (!arguments.normalization.empty()) options.normalization = form_of(arguments);
  if (!arguments.language.empty()) options.language = arguments.language;
  options.device = set_up(arguments);
  options.seed = arguments.seed;
  options.folder = arguments.out;
  options.resume = arguments.resume;
  options.checkpoint_seconds = arguments.save_every;
  const Corpus corpus = read_corpus(arguments.corpus, arguments.list);
  train_recognizer(
      corpus, arguments.valid.empty() ? Corpus() : read_corpus(arguments.valid, arguments.list),
      options);
  logging::info("The model is in ", printable(arguments.out));
  return 0;
}

int evaluate(const Arguments& arguments) {
  if (!arguments.report.empty())
    check_output(arguments.report, "a report", [&] { return is_report(arguments.report); });
  auto recognizer = Recognizer::load(arguments.model, set_up(arguments));
  const Decoder decoder = decoder_for(recognizer, arguments);
  const Evaluation evaluation =
      speech::evaluate(recognizer, read_corpus(arguments.corpus, arguments.list), decoder);
  const auto& [rates, transcripts, skipped] = evaluation;
  if (skipped.size() > transcripts.size())
    fail(arguments.corpus, ": only ", transcripts.size(), " of its ",
         transcripts.size() + skipped.size(), " utterances can be read, so there is no rate");
  if (rates.words == 0)
    fail(arguments.corpus, ": its transcripts have no words, so there is no rate");
  const size_t shown = std::min<size_t>(arguments.show, transcripts.size());
  for (size_t i = 0; i < shown; ++i) {
    const Transcript& sample = transcripts[i * transcripts.size() / shown];
    print(message("said:  ", printable(sample.reference), "\nheard: ", printable(sample.hypothesis),
                  "\n\n"));
  }
  if (arguments.json) {
    print(message(R"({"wer": )", rates.wer(), R"(, "cer": )", rates.cer(), R"(, "utterances": )",
                  transcripts.size(), R"(, "skipped": )", skipped.size(), "}\n"));
  } else {
    logging::info("Scored ", transcripts.size(), " utterances (", rates.words, " words).");
    print(message(rates, "\n"));
  }
  if (!skipped.empty()) logging::warn(evaluation);
  if (!arguments.report.empty())
    write_report(evaluation, recognizer, arguments.model, arguments.report, decoder);
  return 0;
}

int transcribe(const Arguments& arguments) {
  auto recognizer = Recognizer::load(arguments.model, set_up(arguments));
  const Decoder decoder = decoder_for(recognizer, arguments);
  // A file that is named twice would get each of its words twice.
  const bool is_gathered = !arguments.out.empty() || arguments.format == "srt";
  std::vector<AudioSource> sources;
  for (std::set<fs::path> seen; const std::string& path : arguments.audio) {
    if (seen.insert(path).second || !is_gathered) sources.push_back({path});
  }
  Results results(format_of(arguments), arguments.out, sources);
  const bool timed = !arguments.format.empty() || arguments.json || !arguments.out.empty();
  for (const AudioSource& audio : sources) {
    if (timed) {
      results.add(audio.path, audio, [&] { return recognizer.words(audio, decoder); });
      continue;
    }
    results.attempt(audio.path, [&] {
      const std::string name = sources.size() > 1 ? printable(audio.path.string()) + "\t" : "";
      print(name + printable(recognizer.transcribe(audio, decoder)) + "\n");
    });
  }
  return results.status();
}

int align(const Arguments& arguments) {
  auto recognizer = Recognizer::load(arguments.model, set_up(arguments));
  const Corpus corpus = read_corpus(arguments.corpus, arguments.list);
  const Normalization form = recognizer.settings().normalization.decided_by(texts_of(corpus));
  recognizer.set_normalization(form);
  std::vector<AudioSource> sources(corpus.size());
  std::ranges::transform(corpus, sources.begin(), &Utterance::audio);
  Results results(format_of(arguments), arguments.out, sources);
  for (const Utterance& utterance : corpus) {
    results.add(utterance.origin, utterance.audio, [&] {
      const std::vector<Word> words = recognizer.align(utterance.audio, utterance.text);
      warn_of_unsaid(utterance.origin, words);
      return results.are_subtitles() ? as_written(words, utterance.text, form) : words;
    });
  }
  return results.status();
}

int lm(const Arguments& arguments) {
  set_up(arguments);
  check_output(arguments.out, "a language model", [&] { return is_language_model(arguments.out); });
  std::vector<std::string> sentences = read_sentences(arguments.corpus, arguments.list);
  const Normalization form = form_of(arguments).decided_by(sentences);
  for (std::string& sentence : sentences) sentence = normalize_text(sentence, form);
  std::erase(sentences, "");
  if (sentences.empty()) fail(arguments.corpus, ": it has no words");
  write_language_model(sentences, arguments.order, arguments.out);
  logging::info("The ", arguments.order, "-gram model of ", sentences.size(), " sentences (",
                description_of(form), ") is in ", printable(arguments.out));
  return 0;
}

}  // namespace asr
