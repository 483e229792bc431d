// Byte-pair encoding (Sennrich and others, 2016).
#pragma once

#include <optional>
#include <reel/core/support/json.hpp>
#include <unordered_map>
#include <vector>

namespace reel::speech {

class BytePairs {
 public:
  /// From the "model" of a tokenizer.json.
  explicit BytePairs(const Json& model);

  /// Adds the tokens of one word to `ids`, and the characters that have none to `unknown`.
  void encode(const std::string& word, std::vector<int32_t>& ids,
              std::vector<std::string>& unknown) const;

  std::optional<int32_t> id_of(const std::string& token) const;
  const std::unordered_map<std::string, int32_t>& vocabulary() const { return ids_; }

 private:
  struct Merge {
    int32_t rank, id;
  };

  std::vector<int32_t> characters_of(const std::string& word,
                                     std::vector<std::string>& unknown) const;

  std::unordered_map<std::string, int32_t> ids_;
  std::unordered_map<uint64_t, Merge> merges_;
  std::optional<int32_t> unknown_id_;
  bool fuses_unknown_, has_bytes_, prefers_whole_;
};

/// Such as `<0x0A>`.
std::string byte_token(uint8_t byte);

/// Throws unless it is from 0 to four million.
int32_t token_id(const Json& value);

}  // namespace reel::speech
