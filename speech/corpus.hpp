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

/// What a list cannot say about itself.
struct CorpusOptions {
  std::string text_column{};  // the name of the transcripts' column or field, or its number from 1
  std::string encoding{};  // of files that are not Unicode, by any of ICU's names: "windows-1251"
  bool needs_text = true;  // without it, transcripts may be missing, and may not be read
};

/// Reads a manifest or a folder, and recognises its format: JSON Lines, CSV or TSV, LJSpeech,
/// LibriSpeech, Kaldi, Lhotse or SpeechBrain. docs/corpora.md has the rules. It runs no command.
/// What is malformed or ambiguous throws, with the file and the line.
REEL_API Corpus read_corpus(const std::filesystem::path& path, const CorpusOptions& options = {});

/// What a path stands for as an input to transcribe: the audio files in a folder and below it, in
/// order; those that a .txt, .lst, .list or .m3u names, one on each line; the utterances of a
/// manifest; or else that one file.
REEL_API std::vector<AudioSource> find_recordings(const std::filesystem::path& path,
                                                  const CorpusOptions& options = {});

/// A text file, in any encoding that a corpus may have, as UTF-8.
REEL_API std::string read_plain_text(const std::filesystem::path& path,
                                     const CorpusOptions& options = {});

/// The transcripts of what `read_corpus` takes for a corpus, or else the lines of a text file.
REEL_API std::vector<std::string> read_sentences(const std::filesystem::path& path,
                                                 const CorpusOptions& options = {});

}  // namespace reel::speech
