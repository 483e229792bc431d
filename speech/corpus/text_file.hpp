// Files of text, and their lines.
#pragma once

#include <filesystem>
#include <optional>
#include <reel/speech/text.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace reel::speech {

/// Bytes that are not Unicode are in the `given` encoding. With none, they must look Western.
/// `path` is for messages.
std::string to_utf8(std::string_view bytes, const std::string& given, const std::string& path);

struct Line {
  int64_t number;
  std::string_view text;  // trimmed
};
/// Those that are not blank.
std::vector<Line> lines_of(std::string_view text);

/// The first word, and the rest.
std::pair<std::string_view, std::string_view> split_key(std::string_view line);

}  // namespace reel::speech
