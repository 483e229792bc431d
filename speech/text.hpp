#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reel::speech {

/// The form in which transcripts are learned and scored: lower case, composed (NFC), with one space
/// between words and none at the ends. Throws unless `text` is UTF-8.
std::string normalize_text(std::string_view text);

/// The Unicode code points of UTF-8 text. Throws if it is not UTF-8.
std::u32string code_points(std::string_view text);
std::string utf8(std::u32string_view points);

}  // namespace reel::speech
