// Small helpers for text.
#pragma once

#include <reel/speech/text.hpp>

namespace reel::speech {

/// NFC, or with `composed` false, NFD. It throws as `normalize_text` does.
std::string unicode_form(const std::string& text, bool composed = true);
/// In capitals or in lower case, by that language's rules.
std::string in_case(std::string_view text, bool upper, const std::string& language = "und");
/// With U+FFFD for each run of bytes that is no character.
std::string as_utf8(std::string_view bytes);
/// Each `from` in the text becomes `to`.
std::string replaced(std::string_view text, std::string_view from, std::string_view to);
std::string_view trimmed(std::string_view text);
/// "zh" for "zh-TW" or "ZH".
std::string bare_language(std::string_view code);
std::string ascii_lower(std::string_view text);

}  // namespace reel::speech
