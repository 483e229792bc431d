#include "commands.hpp"

#include <unistd.h>

#include <algorithm>
#include <reel/core/files.hpp>
#include <reel/core/printable.hpp>
#include <reel/speech/speech.hpp>
#include <reel/training/process_group.hpp>
#include <reel/training/progress.hpp>
#include <set>
#include <sstream>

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

Hotwords hotwords_for(const Recognizer& recognizer, const Arguments& arguments) {
  if (arguments.hotwords.empty()) return Hotwords();
  std::vector<std::string> phrases;
  std::istringstream lines(read_plain_text(arguments.hotwords, arguments.list));
  return naming_errors(arguments.hotwords, [&] {
    for (std::string line; std::getline(lines, line);) {
      const std::string phrase = normalize_text(line, recognizer.settings().normalization);
      if (recognizer.alphabet().lacking({phrase}).empty()) {
        phrases.push_back(phrase);
      } else {
        logging::warn(arguments.hotwords, ": the model cannot write '", printable(phrase), "'");
      }
    }
    return Hotwords(phrases);
  });
}

// Sets up the model's own search too.
Decoder decoder_for(Recognizer& recognizer, const Arguments& arguments) {
  recognizer.set_search({arguments.width, arguments.language, hotwords_for(recognizer, arguments)});
  if (arguments.lm.empty()) return {};
  if (!recognizer.has_logits()) fail("--lm needs a model with CTC logits, which this one lacks");
  BeamOptions beam = arguments.beam;
  beam.hotwords = recognizer.search().hotwords;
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

int transcribe_pipe(const Recognizer& recognizer, const Decoder& decoder,
                    const Arguments& arguments) {
  const WordFormat format = parse_word_format(format_of(arguments));
  const bool is_timed = arguments.json || !arguments.format.empty();
  if (!arguments.out.empty() || format >= WordFormat::srt)
    fail(
        "live input is printed as it comes, as plain lines or with --format text, json or ctm; for "
        "a whole pipe, read /dev/stdin");
  naming_errors("standard input", [&] {
    if (isatty(STDIN_FILENO) != 0) fail("it is a terminal; pipe audio into it");
    LiveAudio audio(STDIN_FILENO, recognizer.settings().features.sample_rate, arguments.raw_rate);
    const auto take = [&](const Transcription& heard) {
      print(is_timed ? format_words({"-"}, heard.words, format, heard.language)
                     : printable(heard.text) + "\n");
    };
    transcribe_live(recognizer, audio, take, {decoder, is_timed});
  });
  return 0;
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
  if (!arguments.normalization.empty())
    options.normalization = parse_normalization(arguments.normalization);
  if (!arguments.language.empty()) options.language = arguments.language;
  options.device = set_up(arguments);
  options.seed = arguments.seed;
  options.folder = arguments.out;
  options.resume = arguments.resume;
  options.shard = arguments.shard;
  if (arguments.save_every >= 0) options.checkpoint_seconds = arguments.save_every;
  if (arguments.lora > 0) options.lora = arguments.lora;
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
  const Evaluation evaluation = speech::evaluate(
      recognizer, read_corpus(arguments.corpus, arguments.list), decoder,
      arguments.normalization.empty() ? std::nullopt : std::optional(form_of(arguments)));
  const auto& [rates, transcripts, skipped, form] = evaluation;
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
  if (arguments.audio == std::vector<std::string>{"-"})
    return transcribe_pipe(recognizer, decoder, arguments);
  if (arguments.raw_rate > 0) fail("--raw is for live input, which is named -");
  // A file that is named twice would get each of its words twice.
  const bool is_gathered =
      !arguments.out.empty() || parse_word_format(format_of(arguments)) >= WordFormat::srt;
  std::vector<AudioSource> sources;
  bool are_named = arguments.audio.size() > 1;
  Results failures("text", "", {});
  std::set<std::tuple<fs::path, double, std::optional<int>>> seen;
  for (const std::string& path : arguments.audio) {
    failures.attempt(path, [&] {
      for (const AudioSource& audio : find_recordings(path, arguments.list)) {
        if (seen.emplace(audio.path, audio.offset, audio.channel).second || !is_gathered)
          sources.push_back(audio);
        are_named = are_named || audio.path != path;
      }
    });
  }
  Results results(format_of(arguments), arguments.out, sources);
  const bool timed = !arguments.format.empty() || arguments.json || !arguments.out.empty();
  Transcriber transcriber(recognizer, sources, {decoder, timed});
  for (const AudioSource& audio : sources) {
    if (timed) {
      results.add(audio.path, audio, [&] { return transcriber.next(); });
      continue;
    }
    results.attempt(audio.path, [&] {
      const std::string text = transcriber.next().text;
      print((are_named ? printable(audio.path.string()) + "\t" : "") + printable(text) + "\n");
    });
  }
  if (failures.status() != 0) return failures.status();
  return results.status();
}

int align(const Arguments& arguments) {
  auto recognizer = Recognizer::load(arguments.model, set_up(arguments));
  recognizer.set_search({.language = arguments.language});
  const Corpus corpus = arguments.text.empty()
                            ? read_corpus(arguments.corpus, arguments.list)
                            : Corpus{{{arguments.corpus},
                                      read_plain_text(arguments.text, arguments.list),
                                      arguments.corpus}};
  const Normalization form = recognizer.settings().normalization.decided_by(texts_of(corpus));
  recognizer.set_normalization(form);
  std::vector<AudioSource> sources(corpus.size());
  std::ranges::transform(corpus, sources.begin(), &Utterance::audio);
  Results results(format_of(arguments), arguments.out, sources);
  for (const Utterance& utterance : corpus) {
    results.add(utterance.origin, utterance.audio, [&] {
      const std::vector<Word> words = recognizer.align(utterance.audio, utterance.text);
      warn_of_unsaid(utterance.origin, words);
      return Transcription{
          .words = results.are_documents() ? as_written(words, utterance.text, form) : words};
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

int export_model(const Arguments& arguments) {
  Recognizer recognizer = Recognizer::load(arguments.model);
  reel::speech::export_model(recognizer, arguments.runtime, arguments.out);
  logging::info("The model for ", arguments.runtime, " is in ", printable(arguments.out));
  return 0;
}

}  // namespace asr
