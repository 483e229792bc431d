// reel-asr's command line.
#include <CLI/CLI.hpp>
#include <iostream>
#include <reel/core/version.hpp>
#include <reel/training/process_group.hpp>

#include "commands.hpp"
#include "terminal.hpp"

namespace {

constexpr const char* terms = R"(
A corpus is a CSV or TSV with a path column and a text column, a JSON Lines, Lhotse or SpeechBrain
manifest, or a LibriSpeech, LJSpeech, Kaldi or Hugging Face folder. A model is one of our folders,
or a Whisper, Parakeet or wav2vec2 from Hugging Face, as a folder or by its name on the hub.)";

// Those of one command, or with an empty name, all.
std::string footer_for(const std::string& command) {
  std::string text = "Examples:\n";
  for (const std::string line :
       {"reel-asr inspect train.csv",
        "reel-asr train --train train.csv --valid dev.csv --out model",
        "reel-asr train --train train.csv --from openai/whisper-small --lora 16 --out model",
        "mpirun -n 2 reel-asr train --train train.csv --out model",
        "reel-asr lm train.csv --out words.arpa",
        "reel-asr evaluate model test.csv --lm words.arpa --report report.html",
        "reel-asr transcribe openai/whisper-base recording.m4a --format srt",
        "arecord -f S16_LE -r 16000 | reel-asr transcribe model -",
        "reel-asr align model chapter.mp3 chapter.txt --format vtt",
        "reel-asr align model train.csv --format ctm"}) {
    if (line.find("reel-asr " + command) != std::string::npos) text += "  " + line + "\n";
  }
  return text + terms;
}

std::string not_empty(const std::string& path) { return path.empty() ? "it is empty" : ""; }

void add_training(CLI::App& train, asr::Arguments& arguments) {
  train.add_option("--train", arguments.corpus, "The corpus to learn from")->required();
  train.add_option("--valid", arguments.valid,
                   "A corpus to score along the way; the best weights are kept");
  train.add_option("--out", arguments.out, "The folder for the model")
      ->required()
      ->check(not_empty);
  CLI::Option* from =
      train.add_option("--from", arguments.from, "A model to fine-tune")->check(not_empty);
  train.add_option("--lora", arguments.lora, "Train adapters of this rank, and not all weights")
      ->check(CLI::Range(1, 1024))
      ->needs(from);
  train.add_option("--preset", arguments.preset, "small (the default), or conformer for a GPU")
      ->excludes(from);
  train.add_option("--head", arguments.head, "ctc (the default), or a transducer: rnnt or tdt")
      ->check(CLI::IsMember({"ctc", "rnnt", "tdt"}));
  train.add_option("--settings", arguments.settings, "A JSON file that changes the recipe");
  train
      .add_option("--pieces", arguments.pieces,
                  "Write up to this many SentencePiece tokens, not characters")
      ->check(CLI::Range(1, 100'000));
  train.add_option("--epochs", arguments.epochs, "Passes over the corpus (default: from its size)")
      ->check(CLI::Range(1, 1'000'000));
  train.add_option("--seed", arguments.seed, "The seed of all random numbers (default: 0)");
  train.add_flag("--shard", arguments.shard,
                 "Under mpirun or srun, split the optimizer's state between the ranks");
  train.add_flag("--resume", arguments.resume,
                 "Go on from the folder's checkpoint, with the same other flags");
  train
      .add_option("--save-every", arguments.save_every,
                  "Seconds between checkpoints (default: 60, or 600 for Whisper and Parakeet)")
      ->check(CLI::NonNegativeNumber);
}

void add_decoding(CLI::App& command, asr::Arguments& arguments) {
  CLI::Option* lm = command.add_option(
      "--lm", arguments.lm, "Search with this ARPA language model, which may be gzipped");
  reel::speech::BeamOptions& beam = arguments.beam;
  command.add_flag("--closed-vocabulary", beam.closed_vocabulary, "Write only its words")
      ->needs(lm);
  command
      .add_option("--beam", arguments.width,
                  "The hypotheses to keep: 64 with --lm, 8 with --hotwords, or else 1")
      ->check(CLI::Range(1, 100'000));
  command
      .add_option("--hotwords", arguments.hotwords,
                  "A file of names and terms to favour, one on each line")
      ->check(not_empty);
  command.add_option("--lm-weight", beam.lm_weight, "Its weight")->capture_default_str()->needs(lm);
  command.add_option("--word-bonus", beam.word_bonus, "Added to the score for each word")
      ->capture_default_str()
      ->needs(lm);
}

void add_word_output(CLI::App& command, asr::Arguments& arguments) {
  CLI::Option* format = command.add_option(
      "--format", arguments.format,
      "Words with times and confidences, as text, json, ctm, srt, vtt or textgrid");
  command.add_flag("--json", arguments.json, "The same as --format json")->excludes(format);
  command.add_option("--out", arguments.out, "A folder, to get a file for each recording")
      ->check(not_empty);
}

int run(int argc, char** argv) {
  asr::Arguments arguments;
  CLI::App app("Trains and uses speech recognisers.", "reel-asr");
  app.footer(footer_for(""));
  app.set_version_flag("--version", std::string("reel-asr ") + reel::version());
  app.require_subcommand(1);
  int (*chosen)(const asr::Arguments&) = nullptr;
  const auto add = [&](const char* name, const char* help, int (*command)(const asr::Arguments&)) {
    return app.add_subcommand(name, help)->footer(footer_for(name))->callback([&chosen, command] {
      chosen = command;
    });
  };

  CLI::App* inspect =
      add("inspect", "Say what is in a corpus, and what is wrong with it", asr::inspect);
  inspect->add_option("CORPUS", arguments.corpus, "A manifest or a folder")->required();
  inspect->add_flag("--json", arguments.json, "Print a JSON object for each utterance");

  CLI::App* train = add("train", "Train a recogniser, or fine-tune one", asr::train);
  add_training(*train, arguments);

  CLI::App* evaluate = add("evaluate", "Print word and character error rates", asr::evaluate);
  CLI::App* transcribe = add("transcribe", "Print what is said in audio files", asr::transcribe);
  CLI::App* align = add("align", "Find when each word of a transcript is said", asr::align);
  for (CLI::App* command : {evaluate, transcribe, align}) {
    command->add_option("MODEL", arguments.model, "A model's folder, or its name on the hub")
        ->required();
    command->add_option("--language", arguments.language,
                        "For Whisper, a code such as de (default: detected)");
  }
  evaluate->add_option("CORPUS", arguments.corpus, "A manifest or a folder")->required();
  align->add_option("CORPUS", arguments.corpus, "A manifest or a folder; or with TEXT, a recording")
      ->required();
  align->add_option("TEXT", arguments.text, "A text file with what the recording says");
  transcribe
      ->add_option("AUDIO", arguments.audio,
                   "Files, folders and lists of them, or - for live input")
      ->required();
  transcribe
      ->add_option("--raw", arguments.raw_rate,
                   "The rate of live input that is 16-bit samples with no header")
      ->check(CLI::Range(1000, 768'000));
  evaluate->add_option("--normalization", arguments.normalization,
                       "In which text is scored: standard, upper, lower or none");
  CLI::Option* json = evaluate->add_flag("--json", arguments.json, "Print one JSON object");
  evaluate->add_option("--show", arguments.show, "Print this many transcripts too")
      ->check(CLI::Range(0, 1'000'000'000))
      ->excludes(json);
  evaluate->add_option("--report", arguments.report, "Write an HTML page about the errors")
      ->check(not_empty);
  for (CLI::App* command : {evaluate, transcribe}) add_decoding(*command, arguments);
  for (CLI::App* command : {transcribe, align}) add_word_output(*command, arguments);

  CLI::App* lm = add("lm", "Build an n-gram language model", asr::lm);
  lm->add_option("TEXT", arguments.corpus, "A corpus, or a text file with a sentence on each line")
      ->required();
  lm->add_option("--out", arguments.out, "The ARPA file; with .gz it is compressed")
      ->required()
      ->check(not_empty);
  lm->add_option("--order", arguments.order, "The words in an n-gram")->capture_default_str();

  CLI::App* exporting = add("export", "Write a model for another runtime", asr::export_model);
  exporting->add_option("MODEL", arguments.model, "A model's folder, or its name on the hub")
      ->required();
  exporting->add_option("--to", arguments.runtime, "The runtime")
      ->required()
      ->check(CLI::IsMember({"transformers", "onnx", "sherpa-onnx", "whisper.cpp"}));
  exporting->add_option("--out", arguments.out, "The folder for its files")
      ->required()
      ->check(not_empty);

  for (CLI::App* command : {inspect, train, evaluate, transcribe, align, lm}) {
    command->add_option("--text-column", arguments.list.text_column,
                        "The list's column of transcripts, by name or by number from 1");
    command->add_option("--encoding", arguments.list.encoding,
                        "Of lists that are not Unicode, such as windows-1251 or shift_jis");
  }
  for (CLI::App* command : {inspect, train, lm}) {
    command->add_option(
        "--normalization", arguments.normalization,
        "Of text: standard (lower case, no punctuation), upper, lower (with punctuation) or none");
    command->add_option(
        "--language", arguments.language,
        "A code such as tr, for the rules of case and for Whisper (default: from the corpus)");
  }
  for (CLI::App* command : {inspect, train, evaluate, transcribe, align, lm}) {
    command->add_option("--device", arguments.device, "auto (the default), cpu or cuda");
    command->add_option("--threads", arguments.threads, "CPU threads (default: all cores)")
        ->check(CLI::Range(1, 1024));
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);  // help was asked for
    const std::vector<CLI::App*> commands = app.get_subcommands();
    if (commands.empty()) {
      std::cerr
          << "reel-asr: begin with inspect, train, evaluate, transcribe, align, lm or export; see "
             "reel-asr --help\n";
    } else {
      std::cerr << asr::error_line(error.what()) << "; see reel-asr " << commands[0]->get_name()
                << " --help\n";
    }
    return 2;
  }
  return chosen(arguments);
}

// For an exception that no caller can catch, as when a destructor finds no memory. It allocates
// none.
[[noreturn]] void terminate() {
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc& error) {
    std::fprintf(stderr, "reel-asr: %s\n", asr::reason_of(error));
    std::_Exit(1);
  } catch (const std::exception& error) {
    reel::training::ProcessGroup::current().abort(asr::error_line(error.what()));
  }
  std::abort();
}

}  // namespace

int main(int argc, char** argv) {
  asr::guard_output();
  std::set_terminate(terminate);
  try {
    const int status = run(argc, argv);
    asr::print("");  // the help may be waiting in the buffer
    return status;
  } catch (const std::exception& error) {
    reel::training::ProcessGroup::current().abort(asr::error_line(asr::reason_of(error)));
  }
}
