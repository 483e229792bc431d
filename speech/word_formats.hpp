// Timed words, written out.
#pragma once

#include <reel/speech/audio.hpp>
#include <reel/speech/decoding.hpp>

namespace reel::speech {

enum class WordFormat {
  text,  // a line a word: its start, end, confidence and text, with tabs between
  json,  // one line, with `audio`, `text` and `words`
  ctm,   // NIST's: a line a word, with the file's stem, channel, start, duration, text and
         // confidence
  srt,   // subtitles
};

/// Throws for another name.
WordFormat parse_word_format(std::string_view name);

/// Each line is ended.
std::string format_words(const AudioSource& audio, const std::vector<Word>& words,
                         WordFormat format);

}  // namespace reel::speech
