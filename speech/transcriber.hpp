// Transcribing many recordings, or one that is still going on.
#pragma once

#include <reel/speech/recognizer.hpp>

namespace reel::speech {

struct Transcription {
  std::string text{};
  /// Times count from the start of the file, not of the stretch.
  std::vector<Word> words{};
  /// The code of the language that it ends in, from a model that tells languages apart.
  std::string language{};
};

struct TranscriberOptions {
  Decoder decoder{};
  /// Without this `words` may stay empty, which spares a decoder's labels from being aligned.
  bool timed = true;
  /// The clips that a published family takes at once. By default 1 on the CPU, and 16 on a GPU.
  int batch = 0;
};

/// Gives the recordings' transcriptions in order, and reads ahead to fill its batches.
class REEL_API Transcriber {
 public:
  /// The recogniser must outlive it.
  Transcriber(const Recognizer& recognizer, std::vector<AudioSource> recordings,
              TranscriberOptions options = {});
  ~Transcriber();

  /// Throws if that recording fails. The next call then goes on with the one after it.
  Transcription next();

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Calls `take` for each utterance that has words, as soon as a pause of 0.6 s has ended it, or
/// after 30 s. `audio` is at the recogniser's sample rate.
REEL_API void transcribe_live(const Recognizer& recognizer, LiveAudio& audio,
                              const std::function<void(const Transcription&)>& take,
                              const TranscriberOptions& options = {});

}  // namespace reel::speech
