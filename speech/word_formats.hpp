// Timed words, written out.
#pragma once

#include <reel/speech/audio.hpp>
#include <reel/speech/decoding.hpp>
#include <reel/speech/text.hpp>

namespace reel::speech {

enum class WordFormat {
  text,  // a line a word: its start, end, confidence and text, with tabs between
  json,  // one line, with `audio`, `text` and `words`
  ctm,   // NIST's: a line a word, with the recording's name or stem, channel, start, duration, text
         // and confidence
  srt,   // subtitles
  vtt,   // the same as WebVTT
  textgrid,  // for Praat, with one tier of words, up to the audio's `duration` if it has one
};

/// Throws for another name.
REEL_API WordFormat parse_word_format(std::string_view name);

/// Aligned words with the case and punctuation that they have in `text`, whose normal form they
/// are.
REEL_API std::vector<Word> as_written(const std::vector<Word>& words, const std::string& text,
                                      const Normalization& normalization);

/// Each line is ended, and control characters are spelled out. A word that is not said has
/// `"said": false` in JSON, and is left out of subtitles and TextGrids. JSON has the `language`, if
/// one is given.
REEL_API std::string format_words(const AudioSource& audio, const std::vector<Word>& words,
                                  WordFormat format, const std::string& language = "");

}  // namespace reel::speech
