#include <algorithm>
#include <reel/core/files.hpp>
#include <reel/speech/models/settings_json.hpp>

namespace reel::speech {
namespace {

template <class T>
void take(bool fits, const Json& value, const char* key, T& out) {
  if (!fits) fail("\"", key, "\" cannot be ", json_text(value).substr(0, 40));
  out = value.get<T>();
}

bool is_whole(const Json& value) {
  return value.is_number() && std::abs(value.get<double>()) < 1e9 &&
         value.get<int>() == value.get<double>();
}

// Empty if it need not be given, and is not.
std::string type_of(const Json& object, Fields which) {
  std::string type;
  if (which == Fields::all || object.contains("type"))
    read_value(member(object, "type"), "type", type);
  return type;
}

[[noreturn]] void unknown_type(const std::string& type) {
  fail("the type is \"", type.substr(0, 40), "\", which this Reel lacks");
}

}  // namespace

Json read_json_file(const std::filesystem::path& path) {
  const std::string text = read_file(path);
  return naming_errors(path, [&] { return parse_json_object(text); });
}

const Json& member(const Json& object, const char* key) {
  if (!object.contains(key)) fail("there is no \"", key, "\"");
  return object[key];
}

void read_value(const Json& value, const char* key, int& out) {
  take(is_whole(value), value, key, out);
}
void read_value(const Json& value, const char* key, double& out) {
  take(value.is_number(), value, key, out);
}
void read_value(const Json& value, const char* key, bool& out) {
  take(value.is_boolean(), value, key, out);
}
void read_value(const Json& value, const char* key, std::string& out) {
  take(value.is_string(), value, key, out);
}
void read_value(const Json& value, const char* key, std::vector<int>& out) {
  take(value.is_array() && std::all_of(value.begin(), value.end(), is_whole), value, key, out);
}

void check_keys(const Json& object, const std::vector<std::string>& known) {
  if (!object.is_object())
    fail("expected settings, {...}, but found ", json_text(object).substr(0, 40));
  for (const auto& item : object.items()) {
    if (std::ranges::count(known, item.key()) > 0) continue;
    std::string names;
    for (const std::string& name : known) names += (names.empty() ? "" : ", ") + name;
    fail("there is no setting \"", item.key(), "\"; there are ", names);
  }
}

void read_settings(const Json& object, FeatureSettings& settings, Fields which) {
  const std::string type = type_of(object, which);
  if (!type.empty() && type != "log_mel" && type != "waveform") unknown_type(type);
  if (!type.empty()) settings.waveform = type == "waveform";
  read_fields(object, settings, which);
}

void read_settings(const Json& object, ModelSettings& settings, Fields which) {
  const std::string type = type_of(object, which);
  const auto is_of_type = [&](const ModelSettings& any) {
    return std::visit([&](const auto& s) { return type == s.type; }, any);
  };
  if (!type.empty() && !is_of_type(settings)) {
    const std::array<ModelSettings, 3> all{ConvSettings(), ConformerSettings(), Wav2Vec2Settings()};
    const auto* found = std::ranges::find_if(all, is_of_type);
    if (found == all.end()) unknown_type(type);
    settings = *found;
  }
  std::visit([&](auto& chosen) { read_fields(object, chosen, which); }, settings);
}

Json json_of(const FeatureSettings& settings) {
  Json object = fields_of(settings);
  object["type"] = settings.waveform ? "waveform" : "log_mel";
  return object;
}

Json json_of(const ModelSettings& settings) {
  return std::visit(
      [](const auto& chosen) {
        Json object = fields_of(chosen);
        object["type"] = chosen.type;
        return object;
      },
      settings);
}

}  // namespace reel::speech
