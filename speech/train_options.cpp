#include <reel/speech/models/settings_json.hpp>
#include <reel/speech/trainer.hpp>

namespace reel::speech {
namespace {

struct Recipe {
  TrainOptions& options;

  void fields(auto field) {
    field("epochs", options.epochs);
    field("batch_seconds", options.batch_seconds);
    field("lr", options.lr);
    field("weight_decay", options.weight_decay);
    field("pieces", options.pieces);
    field("max_seconds", options.max_seconds);
    field("cache_mib", options.cache_mib);
  }
};

}  // namespace

TrainOptions TrainOptions::preset(const std::string& name) {
  if (name == "small") return {};
  if (name != "conformer") fail("there is no preset '", name, "': use small or conformer");
  return {.batch_seconds = 160,
          .lr = 1e-3,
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
  options.lr /= 4;
  options.hours /= 4;
  options.least_epochs /= 2;
  if (type == Wav2Vec2Settings::type) {
    options.lr = 1e-4;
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
