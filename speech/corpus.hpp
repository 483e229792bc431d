#pragma once

#include <filesystem>
#include <reel/speech/audio.hpp>
#include <string>
#include <vector>

namespace reel::speech {

struct Utterance {
  AudioSource audio;
  std::string text;    // as it is written: `Normalization::none`
  std::string origin;  // where it is listed, for messages: "train.jsonl:412"
};

using Corpus = std::vector<Utterance>;

/// Reads a manifest or a folder, and recognises its format: JSON Lines, CSV or TSV, LJSpeech,
/// LibriSpeech or Kaldi. docs/corpora.md has the rules. It opens no audio, and runs no command.
/// What is malformed or ambiguous throws, with the file and the line.
Corpus read_corpus(const std::filesystem::path& path);

/// The transcripts of a corpus, or the lines of a text file.
std::vector<std::string> read_sentences(const std::filesystem::path& path);

}  // namespace reel::speech
