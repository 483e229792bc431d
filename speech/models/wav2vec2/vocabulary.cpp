// It decodes as `transformers` does, but leaves out special tokens.
#include <algorithm>
#include <charconv>
#include <reel/autograd/operations.hpp>
#include <reel/speech/models/wav2vec2/vocabulary.hpp>
#include <reel/speech/text/strings.hpp>

namespace reel::speech {
namespace {

// A token is its text, or an object with that as its "content". Null is no token.
std::string token_of(const Json& value, const char* key) {
  std::string token;
  if (!value.is_null())
    read_value(value.is_object() ? member(value, "content") : value, key, token);
  return token;
}

std::string token_named(const Json& settings, const char* key, const char* usual) {
  return token_of(settings.value(key, Json(usual)), key);
}

bool is_of_phonemes(const std::string& tokenizer) {
  if (tokenizer == "Wav2Vec2PhonemeCTCTokenizer") return true;
  if (tokenizer != "Wav2Vec2CTCTokenizer" && tokenizer != "Wav2Vec2Tokenizer")
    fail("its tokenizer is a ", tokenizer.substr(0, 60), ", which Reel lacks");
  return false;
}

// A file may hold a vocabulary for each language, as MMS's does.
Json ids_of(const Json& file, const std::string& language) {
  if (file.empty() || !file.front().is_object()) return file;
  if (!file.contains(language))
    fail(
        "it has a vocabulary for each language: name one of them as \"target_lang\" in "
        "tokenizer_config.json");
  return file[language];
}

}  // namespace

Vocabulary::Vocabulary(const std::filesystem::path& folder, const Json& config) {
  Json settings{{"tokenizer_class", config.value("tokenizer_class", Json())}};
  std::string language;
  naming_errors(folder / "config.json", [&] {
    const int classes = value_or(config, "vocab_size", 32);
    if (classes < 1 || classes > 1'000'000) fail("\"vocab_size\" is ", classes);
    tokens_.resize(classes);
    blank_ = value_or(config, "pad_token_id", 0);
  });
  with_file(folder / "tokenizer_config.json", [&](const Json& file) {
    settings.update(file);
    language = value_or<std::string>(file, "target_lang", "");
  });
  // Of the files that name a class's token, the last counts.
  if (settings.contains("added_tokens_decoder")) {
    naming_errors(folder / "tokenizer_config.json", [&] {
      for (const auto& [number, added] : settings["added_tokens_decoder"].items()) {
        int id = -1;
        std::from_chars(number.data(), number.data() + number.size(), id);
        add(token_of(added, "added_tokens_decoder"), id);
      }
    });
  } else {
    with_file(folder / "special_tokens_map.json", [&](const Json& file) { settings.update(file); });
    with_file(folder / "added_tokens.json", [&](const Json& file) { add_all(file); });
  }
  with_file(folder / "vocab.json", [&](const Json& file) { add_all(ids_of(file, language)); });
  naming_errors(folder, [&] { read_settings(settings); });
}

void Vocabulary::add(const std::string& token, int id) {
  if (id >= 0 && id < std::ssize(tokens_)) tokens_[id] = token;
}

void Vocabulary::add_all(const Json& ids) {
  for (const auto& [token, number] : ids.items()) {
    int id = 0;
    read_value(number, token.c_str(), id);
    add(token, id);
  }
}

void Vocabulary::read_settings(const Json& settings) {
  rules_.phonemes =
      is_of_phonemes(value_or<std::string>(settings, "tokenizer_class", "Wav2Vec2CTCTokenizer"));
  rules_.lower_case = !rules_.phonemes && value_or(settings, "do_lower_case", false);

  // The blank is the pad token. The number in config.json serves only if there is no such token.
  const std::string pad = token_named(settings, "pad_token", "<pad>");
  if (const auto found = std::ranges::find(tokens_, pad); found != tokens_.end() && !pad.empty())
    blank_ = found - tokens_.begin();
  if (blank_ < 0 || blank_ >= std::ssize(tokens_))
    fail("\"pad_token_id\" is ", blank_, ", and \"vocab_size\" ", tokens_.size());

  const std::string delimiter =
      token_named(settings, "word_delimiter_token", rules_.phonemes ? "" : "|");
  const std::string space =
      rules_.phonemes ? "" : token_named(settings, "replace_word_delimiter_char", " ");
  if (!delimiter.empty()) std::ranges::replace(tokens_, delimiter, space);

  const auto add_special = [&](const std::string& token) {
    if (token != space && std::ranges::count(tokens_, token) > 0)
      rules_.special_tokens.push_back(token);
  };
  for (const char* key : {"unk_token", "bos_token", "eos_token"})
    add_special(token_named(settings, key, ""));
  // Some tokenizers list tokens such as "ch" here, only to keep them whole.
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const Json& value : settings.value(key, Json())) {
      const std::string token = token_of(value, key);
      if (without_noise_marks(token).empty()) add_special(token);
    }
  }
}

bool Vocabulary::empty() const { return std::ranges::all_of(tokens_, &std::string::empty); }

Alphabet Vocabulary::alphabet() const {
  std::vector<std::string> ours = tokens_;
  std::swap(ours[0], ours[blank_]);
  return Alphabet::of_tokens({ours.begin() + 1, ours.end()}, rules_);
}

Tensor Vocabulary::in_our_order(const Tensor& rows) const {
  if (rows.rank() == 0 || rows.size(0) != std::ssize(tokens_)) return rows;  // loading will say so
  std::vector<int64_t> order = arange(rows.size(0)).to_vector<int64_t>();
  std::swap(order[0], order[blank_]);
  return rows[tensor(order)];
}

Normalization::Form Vocabulary::form() const {
  if (rules_.phonemes) return Normalization::none;
  const Alphabet ours = alphabet();
  int64_t capitals = 0;
  int64_t small = 0;
  for (int32_t label = 1; label < ours.classes(); ++label) {
    const std::string token = without_noise_marks(ours.text_of(label));
    capitals += in_case(token, false) != token ? 1 : 0;
    small += in_case(token, true) != token ? 1 : 0;
  }
  // A few strays, such as ß among capitals, do not make it a vocabulary of both cases.
  if (5 * capitals <= small) return Normalization::standard;
  return 5 * small <= capitals ? Normalization::upper : Normalization::none;
}

}  // namespace reel::speech
