// A recogniser's own files. docs/formats.md describes them.
#include <reel/core/files.hpp>
#include <reel/speech/hub.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/text/strings.hpp>
#include <reel/state/weights.hpp>
#include <set>

namespace reel::speech {
namespace {

constexpr int oldest_version = 2, format_version = 3;
constexpr const char* settings_name = "model.json";
constexpr const char* weights_name = "model.safetensors";
constexpr const char* pieces_name = "pieces.model";

bool has(const std::filesystem::path& folder, const char* name) {
  std::error_code ignored;
  return std::filesystem::exists(folder / name, ignored);
}

// Adds the fields of version 3, with the values that give version 2's outputs. There, a token of
// several characters writes nothing.
void migrate_from_2(Json& file) {
  TokenRules rules;
  for (const Json& token : member(file, "alphabet")) {
    if (file["alphabet"].is_array() && token.is_string() &&
        code_points(token.get<std::string>()).size() > 1)
      rules.special_tokens.push_back(token);
  }
  file["token_rules"] = fields_of(rules);
  file["language"] = "";
  if (member(file, "features").is_object())
    file["features"].update({{"remove_dc", false}, {"active_level", false}});
}

// In the form of the latest version.
Json migrated(Json file) {
  int version = 0;
  read_value(member(file, "format_version"), "format_version", version);
  if (version < oldest_version || version > format_version)
    fail("it has format version ", version, ", but this Reel reads versions ", oldest_version,
         " to ", format_version);
  if (version == 2) migrate_from_2(file);
  return file;
}

Normalization read_normalization(const Json& file) {
  std::string form;
  std::string language;
  read_value(member(file, "normalization"), "normalization", form);
  read_value(member(file, "language"), "language", language);
  return parse_normalization(form, language);
}

RecognizerSettings read_recognizer_settings(const Json& file) {
  RecognizerSettings settings;
  read_settings(member(file, "features"), settings.features, Fields::all);
  read_settings(member(file, "model"), settings.model, Fields::all);
  if (file.contains("head")) read_fields(file["head"], settings.head, Fields::all);
  settings.normalization = read_normalization(file);
  settings.features.check();
  return settings;
}

Alphabet read_alphabet(const Json& file, const std::filesystem::path& folder) {
  const Json& list = member(file, "alphabet");
  if (list == pieces_name)
    return Alphabet::of_pieces(read_file(folder / pieces_name, most_settings_bytes));
  const auto is_string = [](const Json& item) { return item.is_string(); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_string))
    fail("\"alphabet\" must be a list of characters, or \"", pieces_name, "\"");
  TokenRules rules;
  read_fields(member(file, "token_rules"), rules, Fields::all);
  return Alphabet::of_tokens(list.get<std::vector<std::string>>(), rules);
}

}  // namespace

std::string language_of(const Alphabet& alphabet) {
  constexpr size_t most_letters = 48;  // more are those of several languages
  std::set<char32_t> letters;
  for (int32_t label = 1; label < alphabet.classes(); ++label) {
    for (const char32_t point : code_points(in_case(alphabet.text_of(label), false, "tr")))
      letters.insert(point);
  }
  const auto has_letter = [&](char32_t point) { return letters.contains(point); };
  if (!has_letter(U'ı')) return "und";
  const bool has_all = std::ranges::all_of(std::u32string_view(U"çğiöşü"), has_letter);
  return has_all && letters.size() <= most_letters ? "tr" : "";
}

std::string type_in(const std::filesystem::path& folder) {
  const bool is_ours = has(folder, settings_name);
  if (!is_ours && !has(folder, "config.json"))
    fail(folder, ": not a model folder: there is no ", settings_name, " or config.json in it");
  std::string type;
  with_file(folder / (is_ours ? settings_name : "config.json"), [&](const Json& file) {
    type = is_ours ? value_or<std::string>(file.value("model", Json()), "type", "")
                   : value_or<std::string>(file, "model_type", Wav2Vec2Settings::type);
  });
  return type;
}

std::filesystem::path find_recognizer(const std::filesystem::path& name) {
  return find_model(name, [](const std::filesystem::path& folder) {
    const std::string type = type_in(folder);
    if (!has(folder, settings_name) && type != Wav2Vec2Settings::type) family_of({type, {}});
  });
}

Recognizer Recognizer::load(const std::filesystem::path& name, Device device) {
  const std::filesystem::path folder = find_recognizer(name);
  const std::string type = type_in(folder);
  if (has(folder, settings_name) ? find_family(type) != nullptr : type != Wav2Vec2Settings::type) {
    Recognizer recognizer = load_published(folder, type, device);
    with_file(folder / settings_name, [&](const Json& file) {
      if (!file.empty()) recognizer.set_normalization(read_normalization(migrated(file)));
    });
    return recognizer;
  }
  if (!has(folder, settings_name)) {
    Recognizer recognizer = load_wav2vec2(folder, device);
    empty_cache(Device::cpu());  // it holds the file's tensors, which are as large as the model
    return recognizer;
  }
  const Json stored_file = read_json_file(folder / settings_name);
  const auto described = naming_errors(folder / settings_name, [&] {
    const Json file = migrated(stored_file);
    std::pair both{read_recognizer_settings(file), read_alphabet(file, folder)};
    if (stored_file["format_version"] == 2)
      both.first.normalization.language = language_of(both.second);
    return both;
  });
  int64_t stored = 0;
  for (const nn::SafetensorsFile weights(folder / weights_name);
       const nn::StoredTensor& tensor : weights.tensors())
    stored += tensor.shape.product();
  Recognizer recognizer = naming_errors(folder / settings_name, [&] {
    check_size(described.first, described.second.classes(), stored);
    return Recognizer(described.first, described.second, device);
  });
  nn::load(recognizer, folder / weights_name);
  empty_cache(Device::cpu());
  return recognizer;
}

void Recognizer::save(const std::filesystem::path& folder) const {
  for (const nn::NamedTensor& weight : nn::state_dict(*this)) {
    if (weight.name.ends_with("lora_A.weight")) fail("Recognizer::save: call nn::merge_lora first");
  }
  make_folder(folder);
  for (const char* name : {settings_name, weights_name, pieces_name})
    remove_partial_files(folder / name);
  const std::string& pieces = alphabet_.piece_model();
  Json file{{"format_version", format_version},
            {"model", json_of(settings_.model)},
            {"normalization", to_string(settings_.normalization)},
            {"language", settings_.normalization.language}};
  const PublishedSettings* described = published(settings_);
  if (described == nullptr) {
    file.update({{"features", json_of(settings_.features)},
                 {"token_rules", fields_of(alphabet_.rules())},
                 {"alphabet", pieces.empty() ? Json(alphabet_.tokens()) : Json(pieces_name)}});
  }
  if (settings_.head.is_transducer()) file["head"] = fields_of(settings_.head);
  // The small files are written out first and renamed last, so a full disk leaves an old model
  // whole.
  AtomicFile settings(folder / settings_name);
  settings.write(json_text(file, 2) + "\n");
  settings.flush();
  std::optional<AtomicFile> piece_file;
  if (!pieces.empty()) {
    piece_file.emplace(folder / pieces_name).write(pieces);
    piece_file->flush();
  }
  if (described != nullptr) {
    save_published(*this, *described, folder);
  } else {
    nn::save(*this, folder / weights_name);
  }
  if (piece_file) piece_file->commit();
  settings.commit();
}

bool Recognizer::is_saved_in(const std::filesystem::path& folder) {
  return has(folder, settings_name) || has(folder, weights_name) || has(folder, "config.json");
}

}  // namespace reel::speech
