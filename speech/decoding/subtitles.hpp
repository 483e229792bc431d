#pragma once

#include <reel/speech/decoding.hpp>

namespace reel::speech {

struct Cue {
  std::vector<std::string> lines;  // one or two
  double start, end;
};

/// The words that are said, as subtitles.
std::vector<Cue> cues_of(const std::vector<Word>& words);

}  // namespace reel::speech
