#include <algorithm>
#include <nlohmann/json.hpp>
#include <reel/core/error.hpp>
#include <reel/core/files.hpp>
#include <reel/core/json.hpp>
#include <reel/speech/corpus.hpp>
#include <reel/speech/text.hpp>

namespace reel::speech {
namespace {

std::string string_field(const Json& row, const char* key) {
  const auto field = row.find(key);
  if (field == row.end()) fail("there is no \"", key, "\"");
  if (!field->is_string())
    fail("\"", key, "\" must be a string, not ", json_text(*field).substr(0, 40));
  return field->get<std::string>();
}

// A missing field, null and 0 all mean that it is not set, as they do to NeMo.
std::optional<double> seconds_field(const Json& row, const char* key) {
  const auto field = row.find(key);
  if (field == row.end() || field->is_null()) return std::nullopt;
  if (!field->is_number() || field->get<double>() < 0) {
    fail("\"", key, "\" must be a number of seconds, not ", json_text(*field).substr(0, 40));
  }
  return field->get<double>() > 0 ? std::optional(field->get<double>()) : std::nullopt;
}

Utterance parse_line(std::string_view line, const std::filesystem::path& folder) {
  const Json row = parse_json_object(line);
  const std::string audio = string_field(row, "audio_filepath");
  if (audio.empty() || audio.find('\0') != std::string::npos)
    fail("\"audio_filepath\" is not a path");
  return {.audio = {folder / audio, seconds_field(row, "offset").value_or(0),
                    seconds_field(row, "duration")},
          .text = normalize_text(string_field(row, "text"))};
}

}  // namespace

Corpus read_corpus(const std::filesystem::path& path) {
  const std::string contents = read_file(path);
  if (contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF")) {
    fail(path, ": it is UTF-16; save it as UTF-8");
  }
  Corpus corpus;
  std::string_view rest = contents;
  for (int64_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(std::min<size_t>(rest.starts_with("\r\n") ? 2 : 1, rest.size()));
    if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    const std::string origin = message(path, ":", number);
    corpus.push_back(naming_errors(origin, [&] { return parse_line(line, path.parent_path()); }));
    corpus.back().origin = origin;
  }
  if (corpus.empty()) fail(path, ": it lists no utterances");
  return corpus;
}

}  // namespace reel::speech
