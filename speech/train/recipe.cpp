#include <algorithm>
#include <array>
#include <cmath>
#include <reel/speech/models/family.hpp>
#include <reel/speech/train/recipe.hpp>

namespace reel::speech {
namespace {

// For a corpus of up to `most_hours`.
struct Scale {
  double most_hours;
  int width, blocks, kernel;
  double batch_seconds, lr;
  double epochs, least_hours;
};

constexpr std::array scales{
    Scale{1, 96, 6, 9, 24, 8e-3, 0, 60}, Scale{5, 96, 12, 9, 48, 8e-3, 80, 0},
    Scale{20, 144, 12, 9, 72, 6e-3, 50, 0}, Scale{INFINITY, 192, 12, 9, 96, 4e-3, 0, 1000}};
// For other models, for fine-tuning, and in version 1.
constexpr Scale fixed_scale{INFINITY, 96, 6, 5, 24, 8e-3, 0, 40};

constexpr int64_t warmup_steps(int64_t steps) { return steps / 10; }

struct FileFields {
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
    field("language", options.language);
    field("lora", options.lora);
  }
};

Family::Tuning tuning_of(const PublishedSettings& described) {
  return family_of(described).tuning(file_of(described, "config.json"));
}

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
  if (options.lora < 0 || options.lora > 1024 || (options.lora > 0 && options.from.empty()))
    fail("lora is a rank of up to 1024, and needs a model to fine-tune");
  if (!(options.batch_seconds >= 0 && options.batch_seconds <= 1e5 && options.max_seconds > 0 &&
        options.hours >= 0) ||
      options.least_epochs < 1 || options.least_epochs > 1'000'000 || options.cache_mib < 0 ||
      options.pieces < 0) {
    fail(
        "max_seconds and least_epochs must be above 0, and batch_seconds, hours, cache_mib and "
        "pieces 0 or more, and none huge");
  }
}

double learning_rate(const TrainOptions& options, const ModelSettings& model) {
  if (options.lr) return *options.lr;
  if (const auto* described = std::get_if<PublishedSettings>(&model))
    return options.lora > 0 ? tuning_of(*described).lora_lr : tuning_of(*described).lr;
  if (std::holds_alternative<Wav2Vec2Settings>(model)) return options.lora > 0 ? 5e-4 : 1e-4;
  const double afresh = std::holds_alternative<ConformerSettings>(model) ? 1e-3 : fixed_scale.lr;
  return options.from.empty() ? afresh : afresh / 4;
}

Recipe::Recipe(TrainOptions options, double corpus_seconds, int version, const Recognizer* start)
    : options_(std::move(options)), version_(version) {
  if (version > latest)
    fail("the run has recipe ", version, ", but this Reel knows up to ", latest);
  if (version == 1) options_.features.remove_dc = options_.features.active_level = false;
  const double hours = corpus_seconds / 3600;
  auto* model = options_.from.empty() ? std::get_if<ConvSettings>(&options_.model) : nullptr;
  const Scale& scale = model != nullptr && version > 1
                           ? *std::ranges::lower_bound(scales, hours, {}, &Scale::most_hours)
                           : fixed_scale;
  const auto fill = [](auto& option, auto value) { option = option == 0 ? value : option; };
  fill(options_.hours, std::max(scale.least_hours, scale.epochs * hours));
  if (const PublishedSettings* described =
          start != nullptr ? published(start->settings()) : nullptr) {
    const Family::Tuning tuning = tuning_of(*described);
    const double least = tuning.least_batch_seconds;
    fill(options_.batch_seconds,
         std::clamp(least * std::floor(30 * hours / least), least, tuning.most_batch_seconds));
  }
  fill(options_.batch_seconds, scale.batch_seconds);
  if (model == nullptr) return;
  options_.lr = options_.lr.value_or(scale.lr);
  fill(model->width, scale.width);
  fill(model->blocks, scale.blocks);
  fill(model->kernel, scale.kernel);
}

int Recipe::epochs(double usable_seconds) const {
  if (options_.epochs > 0) return options_.epochs;
  return static_cast<int>(std::clamp<double>(std::round(options_.hours * 3600 / usable_seconds),
                                             options_.least_epochs,
                                             std::max(options_.least_epochs, 200)));
}

optim::AdamW Recipe::optimizer(Recognizer& recognizer, int64_t steps) const {
  const double lr = learning_rate(options_, recognizer.settings().model);
  const std::vector<Parameter> hurried = has_new_classes_
                                             ? recognizer.head().class_weights(recognizer.model())
                                             : std::vector<Parameter>();
  std::vector<Parameter> weights = nn::parameters(recognizer);
  std::erase_if(weights, [&](const Parameter& weight) {
    return (options_.lora > 0 && weight.is_frozen()) ||
           std::ranges::count(hurried, weight.identity(), &Parameter::identity) > 0;
  });
  std::vector<optim::Group> groups =
      (version_ == 1 ? optim::Groups(weights) : optim::decay_only_matrices(weights)).list();
  if (has_new_classes_) groups.push_back({hurried, std::max(lr, 2e-3), 0});
  const int64_t rising = warmup_steps(steps);
  return optim::AdamW(groups,
                      {.lr = lr,
                       .beta2 = 0.98,
                       .weight_decay = options_.weight_decay,
                       .max_grad_norm = 1,
                       .schedule = optim::warmup(rising, optim::linear_decay(steps - rising))});
}

// A new model that sees a second of context finds it easiest to recite common words whenever the
// sound gets loud. CTC then aligns the labels with that recital, not with their sounds, and the
// model never learns to listen. One that hears a frame at a time can only learn the sounds. So the
// blocks are bypassed for half of the warm-up, and fade in over the other half.
optim::Schedule Recipe::context(int64_t steps) const {
  const int64_t half = warmup_steps(steps) / 2;
  if (version_ == 1 || !options_.from.empty() || half == 0) return {};
  return optim::sequence(optim::constant(0), half, optim::linear(half, 0, 1));
}

void Recipe::name_settings(nn::Visitor& v, const RecognizerSettings& settings) const {
  visit_settings(v, "",
                 {{"recipe", version_},
                  {"seed", options_.seed},
                  {"device", options_.device.is_cuda() ? "cuda" : "cpu"},
                  {"batch_seconds", options_.batch_seconds},
                  {"lr", learning_rate(options_, settings.model)},
                  {"weight_decay", options_.weight_decay},
                  {"pieces", options_.pieces},
                  {"lora", options_.lora},
                  {"normalization", to_string(settings.normalization)},
                  {"language", settings.normalization.language}});
  visit_settings(v, "augment.", fields_of(options_.augment));
  visit_settings(v, "features.", json_of(settings.features));
  visit_settings(v, "model.", json_of(settings.model));
  visit_settings(v, "head.",
                 settings.head.is_transducer() ? fields_of(settings.head) : Json::object());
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
  const std::filesystem::path folder = find_recognizer(from);
  const std::string type = type_in(folder);
  TrainOptions options = preset(type == ConformerSettings::type ? "conformer" : "small");
  options.from = folder;
  options.hours = type == ConformerSettings::type ? 50 : 10;
  options.least_epochs /= 2;
  if (type == Wav2Vec2Settings::type) {
    options.weight_decay = 0.01;
    options.augment = {.join_seconds = 0, .tempo = 0};
    options.hours = 2;
    options.least_epochs = 3;
  }
  if (const Family* family = find_family(type)) {
    Family::Tuning tuning{};
    with_file(folder / "config.json", [&](const Json& config) { tuning = family->tuning(config); });
    options.weight_decay = 0.01;
    options.augment = {.join_seconds = tuning.join_seconds, .tempo = 0};
    options.max_seconds = tuning.most_seconds;
    options.hours = 1;
    options.least_epochs = 2;
    options.checkpoint_seconds = 600;  // since a checkpoint may have many gigabytes
  }
  return options;
}

void TrainOptions::read(const std::filesystem::path& path) {
  const Json file = read_json_file(path);
  naming_errors(path, [&] {
    FileFields fields{*this};
    read_fields(file, fields, Fields::some,
                {"model", "head", "features", "augment", "normalization"});
    if (!from.empty() && (file.contains("model") || file.contains("features")))
      fail("a model that is fine-tuned keeps its own \"model\" and \"features\"");
    if (file.contains("model")) read_settings(file["model"], model, Fields::some);
    if (file.contains("head"))
      read_fields(file["head"], head ? *head : head.emplace(), Fields::some, {});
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
