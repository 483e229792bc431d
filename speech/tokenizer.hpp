#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <reel/export.hpp>
#include <string>
#include <vector>

namespace reel::speech {

struct TokenOptions {
  /// Whether `encode` finds special tokens such as `<s>` in the text, and `decode` writes them.
  /// Without it, a user's text cannot pass for one.
  bool special_tokens = false;
};

/// A byte-pair tokenizer from Hugging Face's tokenizer.json: byte-level, as those of GPT-2, Llama 3
/// and Whisper are, or with a mark for the space, as SentencePiece's are. It adds no token around a
/// text. Copies are cheap, and several threads may use one at once.
class REEL_API Tokenizer {
 public:
  /// From the file's text. Throws for a part that Reel lacks, and names it.
  explicit Tokenizer(std::string_view json);
  /// From the file, or its folder.
  static Tokenizer load(const std::filesystem::path& path);

  /// Throws unless `text` is UTF-8.
  std::vector<int32_t> encode(std::string_view text, const TokenOptions& options = {}) const;
  /// Bytes that are not UTF-8 become U+FFFD. Throws for an id that is out of range.
  std::string decode(const std::vector<int32_t>& ids, const TokenOptions& options = {}) const;

  /// One more than the greatest id.
  int32_t size() const;
  /// Of a token as the file spells it.
  std::optional<int32_t> id_of(const std::string& token) const;
  /// What a token writes, which may be only a part of a character.
  const std::string& bytes_of(int32_t id) const;
  bool is_special(int32_t id) const;
  /// The characters of `text`, once it is normalised, for which there is no token.
  std::vector<std::string> unknown_in(std::string_view text) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace reel::speech
