// Settings to and from JSON, by their lists of `fields`.
#pragma once

#include <nlohmann/json.hpp>
#include <reel/core/support/json.hpp>
#include <reel/speech/recognizer.hpp>

namespace reel::speech {

/// The most that a file of settings or of tokens may have.
inline constexpr int64_t most_settings_bytes = 64 << 20;

/// Errors name the file.
Json read_json_file(const std::filesystem::path& path);
const Json& member(const Json& object, const char* key);

// Each throws, naming `key`, for a value of another kind.
void read_value(const Json& value, const char* key, int& out);
void read_value(const Json& value, const char* key, double& out);
void read_value(const Json& value, const char* key, std::optional<double>& out);
void read_value(const Json& value, const char* key, bool& out);
void read_value(const Json& value, const char* key, std::string& out);
void read_value(const Json& value, const char* key, std::vector<int>& out);
void read_value(const Json& value, const char* key, std::vector<std::string>& out);

/// Of another program's file, in which null is the same as no value.
template <class T>
T value_or(const Json& object, const char* key, T value) {
  if (object.contains(key) && !object[key].is_null()) read_value(object[key], key, value);
  return value;
}

/// `use` is given the file's object, or an empty one if there is no such file. Errors name it.
template <class Use>
void with_file(const std::filesystem::path& path, const Use& use) {
  std::error_code ignored;
  const Json object =
      std::filesystem::exists(path, ignored) ? read_json_file(path) : Json::object();
  naming_errors(path, [&] { use(object); });
}

enum class Fields {
  all,      // of our own files
  some,     // of a user's settings, in which one that is not known is a mistake
  foreign,  // of another program's file, which may lack some and have others
};

/// Throws for a key that is not among `known`.
void check_keys(const Json& object, const std::vector<std::string>& known);

template <class Settings>
void read_fields(const Json& object, Settings& settings, Fields which,
                 std::vector<std::string> known = {"type"}) {
  settings.fields([&](const char* key, auto& value) {
    known.emplace_back(key);
    if (which == Fields::all || object.contains(key)) read_value(member(object, key), key, value);
  });
  if (which == Fields::some) check_keys(object, known);
}

template <class Settings>
Json fields_of(Settings settings) {
  Json object = Json::object();
  settings.fields([&](const char* key, const auto& value) { object[key] = value; });
  return object;
}

// These have a "type" too. Without it, a user's settings keep the type that they have.
void read_settings(const Json& object, FeatureSettings& settings, Fields which);
void read_settings(const Json& object, ModelSettings& settings, Fields which);
Json json_of(const FeatureSettings& settings);
Json json_of(const ModelSettings& settings);

/// Throws if the model would be far larger than the `stored` weights that are to fill it. So a
/// small, damaged folder is refused before gigabytes are made for it.
void check_size(const RecognizerSettings& settings, int64_t classes, int64_t stored);

/// For a model that does not store its language: "tr" if its letters are plainly those of Turkish
/// or Azeri, "und" if it cannot write them, and otherwise empty, so that each corpus decides.
std::string language_of(const Alphabet& alphabet);

/// The type of the model in a folder, ours or Hugging Face's. Throws if there is none.
std::string type_in(const std::filesystem::path& folder);
/// As `find_model`, but it refuses a model of another kind before its weights are downloaded.
std::filesystem::path find_recognizer(const std::filesystem::path& name);

/// A folder of Hugging Face's `Wav2Vec2ForCTC`, or of a model that was only pretrained and has no
/// head.
Recognizer load_wav2vec2(const std::filesystem::path& folder, Device device);

}  // namespace reel::speech
