#include <algorithm>
#include <reel/speech/models/family.hpp>

namespace reel::speech {

extern const Family whisper_family, parakeet_ctc_family, parakeet_tdt_family;
constexpr std::array families{&whisper_family, &parakeet_ctc_family, &parakeet_tdt_family};

const Family* find_family(const std::string& type) {
  const auto* found = std::ranges::find(families, type, &Family::type);
  return found != families.end() ? *found : nullptr;
}

const Family& family_of(const PublishedSettings& settings) {
  if (const Family* family = find_family(settings.type)) return *family;
  std::string names = Wav2Vec2Settings::type;
  for (const Family* each : families) names += message(", ", each->type);
  fail("it is a ", settings.type.substr(0, 40), " model, and Reel reads ", names);
}

Json file_of(const PublishedSettings& settings, const std::string& name) {
  const auto found = settings.files.find(name);
  if (found == settings.files.end()) return Json::object();
  return naming_errors(name, [&] { return parse_json_object(found->second); });
}

Json front_end_of(const PublishedSettings& settings) {
  return file_of(settings, "processor_config.json")
      .value("feature_extractor", file_of(settings, "preprocessor_config.json"));
}

void expect(const Json& object, const char* key, const Json& value) {
  if (object.contains(key) && !object[key].is_null() && object[key] != value)
    fail("\"", key, "\" is ", json_text(object[key]).substr(0, 40), ", and Reel has only ",
         json_text(value));
}

// `tokenizers` numbers an added token after the vocabulary, unless it is in that.
void add_tokens(PublishedSettings& settings, const std::vector<std::string>& tokens,
                bool are_special) {
  Json config = file_of(settings, "config.json");
  Json tokenizer = file_of(settings, "tokenizer.json");
  Json& vocabulary = tokenizer["model"]["vocab"];
  for (const Json& added : tokenizer["added_tokens"]) {
    if (!are_special) vocabulary[value_or<std::string>(added, "content", "")] = added["id"];
  }
  const int first = value_or(config, "vocab_size", 0);
  Json listed = file_of(settings, "tokenizer_config.json");
  int id = first;
  for (const std::string& token : tokens) {
    if (are_special) {
      tokenizer["added_tokens"].push_back({{"id", id},
                                           {"content", token},
                                           {"single_word", false},
                                           {"lstrip", false},
                                           {"rstrip", false},
                                           {"normalized", false},
                                           {"special", true}});
      if (listed.value("added_tokens_decoder", Json()).is_object()) {
        listed["added_tokens_decoder"][message(id)] = tokenizer["added_tokens"].back();
        listed["added_tokens_decoder"][message(id)].erase("id");
        settings.files["tokenizer_config.json"] = json_text(listed, 2);
      }
    } else {
      vocabulary[token] = id;
    }
    config["vocab_size"] = ++id;
  }
  // For TDT, `transformers` suppresses the durations, which come after the tokens.
  Json generation = file_of(settings, "generation_config.json");
  std::vector<int> suppressed = value_or(generation, "suppress_tokens", std::vector<int>());
  for (int& each : suppressed) each += each >= first ? id - first : 0;
  if (!suppressed.empty()) {
    generation["suppress_tokens"] = suppressed;
    settings.files["generation_config.json"] = json_text(generation, 2);
  }
  settings.files["config.json"] = json_text(config, 2);
  settings.files["tokenizer.json"] = json_text(tokenizer);
}

}  // namespace reel::speech
