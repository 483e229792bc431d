// The table is a count of bytes, a double-array trie of that size, and then the replacements, each
// ended by a zero. `tokenizers` looks up whole graphemes, unlike SentencePiece, and so does this.
#include <cstring>
#include <optional>
#include <reel/core/error.hpp>
#include <reel/speech/decoding/segmentation.hpp>
#include <reel/speech/text.hpp>
#include <reel/speech/text/tokenizer/stages.hpp>

namespace reel::speech {
namespace {

std::string from_base64(std::string_view text) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    bits = bits << 6 | (digits.find(digit) & 63);
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

class Table {
 public:
  explicit Table(std::string bytes) : bytes_(std::move(bytes)), trie_end_(size_t{4} + word(0)) {}

  // For the shortest beginning of `text` that has one.
  std::optional<std::string_view> replacement(std::string_view text) const {
    const auto offset_of = [](uint32_t unit) { return unit >> 10 << ((unit & 512) >> 6); };
    size_t place = offset_of(word(1));
    for (const char each : text) {
      const auto byte = static_cast<uint8_t>(each);
      place ^= byte;
      const uint32_t unit = word(1 + place);
      if (byte == 0 || (unit & 0x800000FF) != byte) break;
      place ^= offset_of(unit);
      if ((unit & 256) != 0) return &bytes_[checked(trie_end_ + (word(1 + place) & 0x7FFFFFFF))];
    }
    return std::nullopt;
  }

 private:
  size_t checked(size_t place) const {
    if (place >= bytes_.size()) fail("the tokenizer's precompiled_charsmap is damaged");
    return place;
  }
  uint32_t word(size_t i) const {
    uint32_t value = 0;
    std::memcpy(&value, &bytes_[checked(4 * i + 3) - 3], 4);
    return value;
  }

  std::string bytes_;
  size_t trie_end_;
};

}  // namespace

Normalizer make_precompiled(const std::string& base64) {
  if (base64.empty()) return std::identity();
  return [table = Table(from_base64(base64))](const std::string& text) {
    std::string result;
    for (const std::string_view grapheme : graphemes_of(text)) {
      if (const auto whole = grapheme.size() < 6 ? table.replacement(grapheme) : std::nullopt) {
        result += *whole;
        continue;
      }
      for (const char32_t point : code_points(grapheme)) {
        const std::string character = utf8({&point, 1});
        result += table.replacement(character).value_or(character);
      }
    }
    return result;
  };
}

}  // namespace reel::speech
