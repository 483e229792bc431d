// reel-asr's command line.
#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.hpp"

namespace {

constexpr const char* examples = R"(Examples:
  reel-asr train --train train.jsonl --valid dev.jsonl --out model
  reel-asr train --train train.jsonl --valid dev.jsonl --out model --resume
  reel-asr evaluate model test.jsonl
  reel-asr transcribe model recording.wav

A corpus is a JSON Lines file, with lines such as
  {"audio_filepath": "clips/a17.flac", "text": "turn left"})";

int run(int argc, char** argv) {
  asr::Arguments arguments;
  CLI::App app("Trains and uses CTC speech recognisers.", "reel-asr");
  app.footer(examples);
  app.require_subcommand(1);

  CLI::App* train = app.add_subcommand("train", "Train a recogniser from scratch");
  train->add_option("--train", arguments.corpus, "The corpus to learn from")->required();
  train->add_option("--valid", arguments.valid, "A corpus to score along the way");
  train->add_option("--out", arguments.model, "The folder for the model")
      ->required()
      ->check([](const std::string& path) { return path.empty() ? "it is empty" : ""; });
  train->add_option("--epochs", arguments.epochs, "Passes over the corpus (default: from its size)")
      ->check(CLI::Range(1, 1'000'000));
  train->add_option("--seed", arguments.seed, "The seed of all random numbers (default: 0)");
  train->add_flag("--resume", arguments.resume,
                  "Go on from the folder's checkpoint, with the same other flags");
  train
      ->add_option("--save-every", arguments.save_every,
                   "Seconds between checkpoints (default: 60)")
      ->check(CLI::NonNegativeNumber);

  CLI::App* evaluate = app.add_subcommand("evaluate", "Print word and character error rates");
  evaluate->add_option("MODEL", arguments.model, "A model folder")->required();
  evaluate->add_option("CORPUS", arguments.corpus, "The corpus to score")->required();
  CLI::Option* json = evaluate->add_flag("--json", arguments.json, "Print one JSON object");
  evaluate->add_option("--show", arguments.show, "Print this many transcripts too")
      ->check(CLI::Range(0, 1'000'000'000))
      ->excludes(json);

  CLI::App* transcribe = app.add_subcommand("transcribe", "Print what is said in audio files");
  transcribe->add_option("MODEL", arguments.model, "A model folder")->required();
  transcribe->add_option("AUDIO", arguments.audio, "With several, each line starts with its path")
      ->required();

  for (CLI::App* command : {train, evaluate, transcribe}) {
    command->add_option("--device", arguments.device, "auto (the default), cpu or cuda");
    command->add_option("--threads", arguments.threads, "CPU threads (default: all cores)")
        ->check(CLI::Range(1, 1024));
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }
  if (train->parsed()) return asr::train(arguments);
  return evaluate->parsed() ? asr::evaluate(arguments) : asr::transcribe(arguments);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const int status = run(argc, argv);
    if (std::cout.flush()) return status;
    std::cerr << "reel-asr: cannot write to standard output\n";
  } catch (const std::exception& error) {
    std::cerr << "reel-asr: " << error.what() << '\n';
  }
  return 1;
}
