#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reel::speech {

/// The Unicode characters that a model writes. Class 0 is CTC's blank, and the characters follow in
/// the order of their code points.
class Alphabet {
 public:
  static constexpr int32_t blank = 0;

  /// Of all the characters in `texts`.
  explicit Alphabet(const std::vector<std::string>& texts);

  /// With the blank.
  int64_t classes() const { return std::ssize(characters_) + 1; }
  /// Each character, from class 1 on.
  std::vector<std::string> characters() const;

  /// Throws for a character that it lacks.
  std::vector<int32_t> encode(std::string_view text) const;
  /// Throws for the blank, or a class that it lacks.
  std::string decode(const std::vector<int32_t>& labels) const;

 private:
  std::u32string characters_;
};

}  // namespace reel::speech
