#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reel::speech {

/// The form in which a model learns transcripts and is scored on them. Every form is composed
/// (NFC), with one space between words and none at the ends.
enum class Normalization {
  standard,  // lower case, and no punctuation but an apostrophe inside a word
  upper,     // the same in capitals
  lower,     // lower case, with its punctuation
  none,
};

std::string to_string(Normalization form);
/// Throws for a name that `to_string` does not give.
Normalization parse_normalization(std::string_view name);
/// What it does, in words.
const char* description_of(Normalization form);

/// Throws unless `text` is UTF-8, with at most 256 combining marks in a row.
std::string normalize_text(std::string_view text, Normalization form = Normalization::standard);

/// The Unicode code points of UTF-8 text. Throws if it is not UTF-8.
std::u32string code_points(std::string_view text);
std::string utf8(std::u32string_view points);

/// What lies between spaces and tabs.
std::vector<std::string_view> words_of(std::string_view text);

}  // namespace reel::speech
