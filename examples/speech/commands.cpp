#include "commands.hpp"

#include <iostream>
#include <reel/speech/speech.hpp>

namespace asr {

using namespace reel;

namespace {

Device set_up(const Arguments& arguments) {
  if (arguments.threads > 0) set_num_threads(arguments.threads);
  return Device::parse(arguments.device);
}

}  // namespace

int train(const Arguments& arguments) {
  const Device device = set_up(arguments);
  const speech::Corpus corpus = speech::read_corpus(arguments.corpus);
  const speech::Corpus valid =
      arguments.valid.empty() ? speech::Corpus() : speech::read_corpus(arguments.valid);
  speech::train_recognizer(corpus, valid,
                           {.epochs = arguments.epochs,
                            .seed = arguments.seed,
                            .device = device,
                            .folder = arguments.model,
                            .resume = arguments.resume,
                            .checkpoint_seconds = arguments.save_every});
  logging::info("The model is in ", arguments.model);
  return 0;
}

int evaluate(const Arguments& arguments) {
  const auto recognizer = speech::Recognizer::load(arguments.model, set_up(arguments));
  const auto [rates, transcripts, skipped] =
      speech::evaluate(recognizer, speech::read_corpus(arguments.corpus));
  if (arguments.json) {
    std::cout << message(R"({"wer": )", rates.wer(), R"(, "cer": )", rates.cer(),
                         R"(, "utterances": )", transcripts.size(), R"(, "skipped": )", skipped,
                         "}\n");
    return 0;
  }
  const size_t shown = std::min<size_t>(arguments.show, transcripts.size());
  for (size_t i = 0; i < shown; ++i) {
    const speech::Transcript& sample = transcripts[i * transcripts.size() / shown];
    std::cout << "said:  " << sample.reference << "\nheard: " << sample.hypothesis << "\n\n";
  }
  logging::info("Scored ", transcripts.size(), " utterances (", rates.words, " words)",
                skipped > 0 ? message("; skipped ", skipped, ".") : ".");
  std::cout << to_string(rates) << '\n';
  return 0;
}

int transcribe(const Arguments& arguments) {
  const auto recognizer = speech::Recognizer::load(arguments.model, set_up(arguments));
  int status = 0;
  for (const std::string& path : arguments.audio) {
    try {
      const std::string text = recognizer.transcribe(speech::AudioSource{path});
      std::cout << (arguments.audio.size() > 1 ? path + "\t" : "") << text << '\n' << std::flush;
    } catch (const Error& error) {
      std::cerr << "reel-asr: " << error.what() << '\n';
      status = 1;
    }
  }
  return status;
}

}  // namespace asr
