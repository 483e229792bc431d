#pragma once

#include <filesystem>
#include <reel/speech/audio.hpp>
#include <string>
#include <vector>

namespace reel::speech {

struct Utterance {
  AudioSource audio;
  std::string text;    // after `normalize_text`
  std::string origin;  // where it is listed, for messages: "train.jsonl:412"
};

using Corpus = std::vector<Utterance>;

/// Reads a JSON Lines manifest: on each line `audio_filepath` (absolute, or relative to the
/// manifest) and `text`, and optionally `offset` and `duration` in seconds. It opens no audio. A
/// bad line throws, with the file and the line.
Corpus read_corpus(const std::filesystem::path& path);

}  // namespace reel::speech
