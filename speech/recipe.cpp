#include <reel/speech/models/settings_json.hpp>
#include <reel/speech/recipe.hpp>

namespace reel::speech {
namespace {

struct Recipe {
  TrainOptions& options;

  void fields(auto field) {
    field("epochs", options.epochs);
    field("hours", options.hours);
    field("least_epochs", options.least_epochs);
    field("batch_seconds", options.batch_seconds);
    field("lr", options.lr);
    field("weight_decay", options.weight_decay);
    field("pieces", options.pieces);
    field("max_seconds", options.max_seconds);
    field("cache_mib", options.cache_mib);
  }
};

void visit_settings(nn::Visitor& v, const std::string& prefix, const Json& settings) {
  for (const auto& item : settings.items()) {
    const Json& value = item.value();
    v.setting(prefix + item.key(), value.is_string() ? value.get<std::string>() : json_text(value));
  }
}

}  // namespace

void check_recipe(const TrainOptions& options) {
  if (options.epochs < 0 || options.epochs > 1'000'000)
    fail("cannot train for ", options.epochs, " epochs");
  if (!(options.batch_seconds > 0 && options.batch_seconds <= 1e5 && options.max_seconds > 0 &&
        options.hours > 0) ||
      options.least_epochs < 1 || options.least_epochs > 1'000'000 || options.cache_mib < 0 ||
      options.pieces < 0) {
    fail(
        "batch_seconds, max_seconds, hours and least_epochs must be above 0 and not huge, and "
        "cache_mib and pieces 0 or more");
  }
}

double learning_rate(const TrainOptions& options, const ModelSettings& model) {
  if (options.lr) return *options.lr;
  if (std::holds_alternative<Wav2Vec2Settings>(model)) return 1e-4;
  const double afresh = std::holds_alternative<ConformerSettings>(model) ? 1e-3 : 8e-3;
  return options.from.empty() ? afresh : afresh / 4;
}

void visit_recipe(nn::Visitor& v, const TrainOptions& options, const RecognizerSettings& settings) {
  visit_settings(v, "",
                 {{"seed", options.seed},
                  {"device", options.device.is_cuda() ? "cuda" : "cpu"},
                  {"batch_seconds", options.batch_seconds},
                  {"lr", learning_rate(options, settings.model)},
                  {"weight_decay", options.weight_decay},
                  {"pieces", options.pieces},
                  {"normalization", to_string(settings.normalization)}});
  visit_settings(v, "augment.", fields_of(options.augment));
  visit_settings(v, "features.", json_of(settings.features));
  visit_settings(v, "model.", json_of(settings.model));
}

TrainOptions TrainOptions::preset(const std::string& name) {
  if (name == "small") return {};
  if (name != "conformer") fail("there is no preset '", name, "': use small or conformer");
  return {.batch_seconds = 160,
          .model = ConformerSettings(),
          .features = {.sample_rate = 0, .mels = 80},
          .hours = 200,
          .least_epochs = 40};
}

TrainOptions TrainOptions::fine_tuning(const std::filesystem::path& from) {
  std::error_code ignored;
  const std::filesystem::path own = from / "model.json";
  const Json model = std::filesystem::exists(own, ignored)
                         ? read_json_file(own).value("model", Json())
                         : Json{{"type", Wav2Vec2Settings::type}};
  const Json type = model.is_object() ? model.value("type", Json()) : Json();
  TrainOptions options = preset(type == ConformerSettings::type ? "conformer" : "small");
  options.from = from;
  options.hours /= 4;
  options.least_epochs /= 2;
  if (type == Wav2Vec2Settings::type) {
    options.weight_decay = 0.01;
    options.augment = {.join_seconds = 0, .tempo = 0};
    options.hours = 2;
    options.least_epochs = 3;
  }
  return options;
}

void TrainOptions::read(const std::filesystem::path& path) {
  const Json file = read_json_file(path);
  naming_errors(path, [&] {
    Recipe recipe{*this};
    read_fields(file, recipe, Fields::some, {"model", "features", "augment", "normalization"});
    if (!from.empty() && (file.contains("model") || file.contains("features")))
      fail("a model that is fine-tuned keeps its own \"model\" and \"features\"");
    if (file.contains("model")) read_settings(file["model"], model, Fields::some);
    if (file.contains("features")) read_settings(file["features"], features, Fields::some);
    if (file.contains("augment")) read_fields(file["augment"], augment, Fields::some, {});
    if (file.contains("normalization")) {
      std::string name;
      read_value(file["normalization"], "normalization", name);
      normalization = parse_normalization(name);
    }
  });
}

}  // namespace reel::speech
