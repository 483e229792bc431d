// JSON objects, one after another: on a line each, as NeMo and Hugging Face have them, or in a
// list.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <reel/core/json.hpp>
#include <reel/speech/corpus/readers.hpp>

namespace reel::speech {
namespace {

// Just past the object that `text` begins with. A string never spans lines, which keeps a cut line
// from taking in the rest.
size_t object_end(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\n' && quoted) return i;
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted && (text[i] == '{' || text[i] == '}')) {
      depth += text[i] == '{' ? 1 : -1;
      if (depth == 0) return i + 1;
    }
  }
  return text.size();
}

class Row {
 public:
  explicit Row(std::string_view text) : object_(parse_json_object(text)) {
    for (const auto& [key, value] : object_.items()) {
      const Field field = Field::named(key);
      if (field.kind == Field::other || value.is_null()) continue;
      Found& best = found_[field.kind];
      if (best.value == nullptr || field.rank < best.rank) {
        best = {key, &value, field.rank};
      } else if (field.rank == best.rank && value != *best.value) {
        best.rival = key;
      }
    }
    for (const Found& found : found_) {
      if (!found.rival.empty())
        fail("\"", found.key, "\" and \"", found.rival, "\" differ; keep only the one to use");
    }
  }

  std::string string(Field::Kind kind, const char* usual_key) const {
    const Found& found = found_[kind];
    if (found.value == nullptr) fail("there is no \"", usual_key, "\"");
    const Json& value = kind == Field::audio && found.value->contains("path")
                            ? found.value->at("path")
                            : *found.value;
    if (!value.is_string())
      fail("\"", found.key, "\" must be a string, not ", json_text(value).substr(0, 40));
    return value.get<std::string>();
  }

  std::optional<double> seconds(Field::Kind kind) const {
    const Found& found = found_[kind];
    if (found.value == nullptr) return std::nullopt;
    return parse_seconds(
        found.value->is_string() ? found.value->get<std::string>() : json_text(*found.value),
        found.key);
  }

 private:
  struct Found {
    std::string key;
    const Json* value = nullptr;
    int rank = 0;
    std::string rival;
  };

  Json object_;
  std::array<Found, Field::other> found_;
};

Utterance utterance_of(const Row& row, const AudioFinder& finder) {
  // Not in nested braces: g++ 12 destroys the inner part twice if a later one throws.
  Utterance utterance;
  utterance.audio.path = finder(row.string(Field::audio, "audio_filepath"));
  utterance.text = normalize_text(row.string(Field::text, "text"), Normalization::none);
  set_stretch(utterance.audio, row.seconds(Field::offset), row.seconds(Field::duration),
              row.seconds(Field::end));
  return utterance;
}

}  // namespace

// There may be a title above it.
bool looks_like_json(std::string_view text) {
  const std::vector<Line> lines = lines_of(text.substr(0, 4096));
  for (size_t i = 0; i < std::min<size_t>(lines.size(), 5); ++i) {
    const std::string_view line =
        trimmed(lines[i].text.substr(lines[i].text.starts_with('[') ? 1 : 0));
    const std::string_view inside = trimmed(line.substr(line.empty() ? 0 : 1));
    const bool opens =
        line.starts_with('{') && (inside.empty() || inside.find_first_of("\"'") == 0);
    if (opens || (i == 0 && (line.empty() || line == "]"))) return true;
  }
  return false;
}

Corpus read_json_manifest(const std::filesystem::path& path, std::string_view text) {
  const AudioFinder finder(path.parent_path());
  Corpus corpus;
  int64_t line = 1;
  const auto take = [&](size_t count) {
    const std::string_view part = text.substr(0, count);
    line += std::ranges::count(part, '\n');
    text.remove_prefix(part.size());
    return part;
  };
  for (take(text.find_first_not_of(" \t\n[],")); !text.empty();
       take(text.find_first_not_of(" \t\n[],"))) {
    const std::string origin = message(path, ":", line);
    const bool is_object = text.starts_with('{');
    const std::string_view part = take(is_object ? object_end(text) : text.find('\n'));
    const bool is_title = corpus.empty() && part.find('}') == std::string_view::npos;
    if (!is_object && (is_title || part.starts_with('#') || part.starts_with("//") ||
                       part.starts_with("```") || trimmed(part).empty()))
      continue;
    corpus.push_back(naming_errors(origin, [&] { return utterance_of(Row(part), finder); }));
    corpus.back().origin = origin;
  }
  return corpus;
}

}  // namespace reel::speech
