#include <algorithm>
#include <reel/core/files.hpp>
#include <reel/speech/models/family.hpp>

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

// These count only the large matrices, so a model has at least as many weights.
double least_weights(const ConvSettings& s, double bands, double classes) {
  return s.width * (s.channels * bands / 4 + 4.0 * s.width * s.blocks + classes);
}

double least_weights(const ConformerSettings& s, double bands, double classes) {
  return s.width * (s.channels * bands / 4 + 23.0 * s.width * s.blocks + classes);
}

double least_weights(const Wav2Vec2Settings& s, double /*bands*/, double classes) {
  const double width = s.hidden_size;
  double count =
      width * (s.num_hidden_layers * (4 * width + 2.0 * s.intermediate_size) + classes +
               width * s.num_conv_pos_embeddings / std::max(s.num_conv_pos_embedding_groups, 1));
  for (size_t i = 1; i < std::min(s.conv_dim.size(), s.conv_kernel.size()); ++i)
    count += 1.0 * s.conv_dim[i - 1] * s.conv_dim[i] * s.conv_kernel[i];
  return count;
}

double least_weights(const PublishedSettings& s, double /*bands*/, double /*classes*/) {
  return family_of(s).least_weights(file_of(s, "config.json"));
}

}  // namespace

void check_size(const RecognizerSettings& settings, int64_t classes, int64_t stored) {
  constexpr double cheap = 1e6;  // below this, loading says just which tensors do not fit
  const auto bands = static_cast<double>(settings.features.bands());
  const double least = std::visit(
      [&](const auto& s) { return least_weights(s, bands, static_cast<double>(classes)); },
      settings.model);
  if (least + (settings.head.is_transducer()
                   ? 2.0 * settings.head.width * static_cast<double>(classes)
                   : 0) >
      2 * static_cast<double>(stored) + cheap)
    fail("it describes a model of over ", least, " weights, but only ", stored, " are stored");
}

Json read_json_file(const std::filesystem::path& path) {
  const std::string text = read_file(path, most_settings_bytes);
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
void read_value(const Json& value, const char* key, std::optional<double>& out) {
  read_value(value, key, out.emplace());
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
void read_value(const Json& value, const char* key, std::vector<std::string>& out) {
  take(value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_string)),
       value, key, out);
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
