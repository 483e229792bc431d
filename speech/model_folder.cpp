// A recogniser's files. docs/formats.md describes them.
#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>
#include <reel/core/json.hpp>
#include <reel/nn/weights.hpp>
#include <reel/speech/recognizer.hpp>

namespace reel::speech {
namespace {

constexpr int format_version = 1;
constexpr const char* settings_name = "model.json";
constexpr const char* weights_name = "model.safetensors";

// Each list of fields serves both reading and writing.
template <class Field>
void for_each_field(FeatureSettings& settings, Field field) {
  field("sample_rate", settings.sample_rate);
  field("mels", settings.mels);
  field("window_ms", settings.window_ms);
  field("hop_ms", settings.hop_ms);
}

template <class Field>
void for_each_field(ModelSettings& settings, Field field) {
  field("channels", settings.channels);
  field("width", settings.width);
  field("blocks", settings.blocks);
  field("kernel", settings.kernel);
  field("dropout", settings.dropout);
}

const Json& member(const Json& object, const char* key) {
  if (!object.contains(key)) fail("there is no \"", key, "\"");
  return object[key];
}

template <class T>
void read_number(const Json& object, const char* key, T& value) {
  const Json& field = member(object, key);
  const bool fits = field.is_number() && std::abs(field.get<double>()) < 1e9;
  if (fits) value = field.get<T>();
  if (!fits || value != field.get<double>())
    fail("\"", key, "\" cannot be ", json_text(field).substr(0, 40));
}

template <class Settings>
Settings read_section(const Json& file, const char* name, const char* type) {
  const Json& section = member(file, name);
  if (member(section, "type") != type) {
    fail("the type of \"", name, "\" is ", json_text(section["type"]).substr(0, 40),
         ", which this Reel lacks");
  }
  Settings settings;
  for_each_field(settings, [&](const char* key, auto& value) { read_number(section, key, value); });
  return settings;
}

template <class Settings>
Json section_of(Settings settings, const char* type) {
  Json section{{"type", type}};
  for_each_field(settings, [&](const char* key, auto value) { section[key] = value; });
  return section;
}

Alphabet read_alphabet(const Json& list) {
  const auto is_string = [](const Json& item) { return item.is_string(); };
  if (list.is_array() && std::all_of(list.begin(), list.end(), is_string)) {
    const auto characters = list.get<std::vector<std::string>>();
    Alphabet alphabet(characters);
    if (alphabet.characters() == characters) return alphabet;
  }
  fail("\"alphabet\" must list single characters in the order of their code points");
}

}  // namespace

Recognizer Recognizer::load(const std::filesystem::path& folder, Device device) {
  if (!is_saved_in(folder))
    fail(folder, ": not a model folder: there is no ", settings_name, " in it");
  const std::string text = read_file(folder / settings_name);
  Recognizer recognizer = naming_errors(folder / settings_name, [&] {
    const Json file = parse_json_object(text);
    int version = 0;
    read_number(file, "format_version", version);
    if (version != format_version) {
      fail("it has format version ", version, ", but this Reel reads version ", format_version);
    }
    return Recognizer(read_section<FeatureSettings>(file, "features", "log_mel"),
                      read_alphabet(member(file, "alphabet")),
                      read_section<ModelSettings>(file, "model", "conv"), device);
  });
  nn::load(recognizer.model_, folder / weights_name);
  return recognizer;
}

void Recognizer::save(const std::filesystem::path& folder) {
  make_folder(folder);
  for (const char* name : {settings_name, weights_name}) remove_partial_files(folder / name);
  const Json file{{"format_version", format_version},
                  {"features", section_of(features_, "log_mel")},
                  {"model", section_of(settings_, "conv")},
                  {"alphabet", alphabet_.characters()}};
  // The settings are written out first and renamed last, so a full disk leaves an old pair whole.
  AtomicFile settings(folder / settings_name);
  settings.write(json_text(file, 2) + "\n");
  settings.flush();
  nn::save(model_, folder / weights_name);
  settings.commit();
}

bool Recognizer::is_saved_in(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::exists(folder / settings_name, ignored) ||
         std::filesystem::exists(folder / weights_name, ignored);
}

}  // namespace reel::speech
