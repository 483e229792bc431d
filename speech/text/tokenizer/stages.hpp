// What a tokenizer does to a text before it merges pairs. Each is made from its part of the file.
#pragma once

#include <functional>
#include <reel/core/support/json.hpp>
#include <vector>

namespace reel::speech {

using Normalizer = std::function<std::string(std::string)>;
Normalizer make_normalizer(const Json& part);

/// Cuts pieces of text into smaller ones. `is_first` is whether they begin the whole text.
using PreTokenizer =
    std::function<std::vector<std::string>(std::vector<std::string>, bool is_first)>;
PreTokenizer make_pre_tokenizer(const Json& part);

/// The bytes that a byte-level token stands for. Other characters stand for themselves.
std::string from_byte_level(std::string_view token);

/// Without the white space at the start, or at the end.
std::string_view stripped(std::string_view text, bool left, bool right);

/// SentencePiece's table of replacements, from its base64.
Normalizer make_precompiled(const std::string& base64);

}  // namespace reel::speech
