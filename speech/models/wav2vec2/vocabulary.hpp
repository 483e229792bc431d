// The tokenizer of a Hugging Face folder.
#pragma once

#include <reel/speech/models/settings_json.hpp>

namespace reel::speech {

class Vocabulary {
 public:
  /// `config` is the folder's config.json. Throws for a tokenizer that Reel cannot follow.
  Vocabulary(const std::filesystem::path& folder, const Json& config);

  /// Whether the folder has no tokens.
  bool empty() const;
  /// Our blank is class 0, so the tokenizer's changes places with that.
  Alphabet alphabet() const;
  /// From a row for each of the tokenizer's classes to one for each of the alphabet's.
  Tensor in_our_order(const Tensor& rows) const;
  /// The form of text that its tokens can write.
  Normalization::Form form() const;

 private:
  void add(const std::string& token, int id);
  void add_all(const Json& ids);
  void read_settings(const Json& settings);

  std::vector<std::string> tokens_;  // by class
  int64_t blank_ = 0;
  TokenRules rules_;
};

}  // namespace reel::speech
