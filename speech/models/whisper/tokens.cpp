#include <reel/speech/models/whisper/tokens.hpp>

namespace reel::speech {

WhisperTokens::WhisperTokens(const PublishedSettings& described, int64_t layers, int64_t heads) {
  Json config = file_of(described, "config.json");
  config.update(file_of(described, "generation_config.json"));
  std::map<std::string, int64_t> ids;
  for (const Json& added : file_of(described, "tokenizer.json").value("added_tokens", Json()))
    ids[value_or<std::string>(added, "content", "")] = value_or(added, "id", 0);
  const auto id_of = [&](const std::string& name) {
    if (!ids.contains("<|" + name + "|>")) fail("its tokenizer has no <|", name, "|>");
    return ids["<|" + name + "|>"];
  };
  end = id_of("endoftext");
  start = id_of("startoftranscript");
  previous = id_of("startofprev");
  no_speech = id_of(ids.contains("<|nocaptions|>") ? "nocaptions" : "nospeech");
  no_timestamps = id_of("notimestamps");
  transcribe = id_of("transcribe");
  if (value_or(config, "is_multilingual", value_or(config, "vocab_size", 0) != 51864)) {
    for (const auto& [token, id] : ids) {
      const bool is_code = (token.size() == 6 || token.size() == 7) && token.starts_with("<|");
      if (is_code) languages[token.substr(2, token.size() - 4)] = id;
    }
  }
  const Json language = config.value("language", Json());
  for (const auto& [code, id] : languages) {
    if (language == code || language == "<|" + code + "|>") presumed_language = code;
  }
  suppressed = value_or(config, "suppress_tokens", suppressed);
  suppressed_first = value_or(config, "begin_suppress_tokens", suppressed_first);
  for (const Json& each : config.value("alignment_heads", Json())) {
    std::vector<int> pair;
    read_value(each, "alignment_heads", pair);
    // A distilled model may list those of its teacher.
    if (pair.size() == 2 && pair[0] >= 0 && pair[0] < layers && pair[1] >= 0 && pair[1] < heads)
      alignment_heads.push_back(pair);
  }
  if (!alignment_heads.empty()) return;
  for (int64_t i = layers / 2 * heads; i < layers * heads; ++i)
    alignment_heads.push_back({static_cast<int>(i / heads), static_cast<int>(i % heads)});
}

std::vector<int64_t> WhisperTokens::opening(const std::string& language) const {
  if (languages.empty()) return {start, no_timestamps};
  return {start, languages.at(language), transcribe, no_timestamps};
}

}  // namespace reel::speech
