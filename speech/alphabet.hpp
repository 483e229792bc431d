#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace reel::speech {

/// What a model writes for each class: a character, or a piece of a word. Class 0 is CTC's blank.
class Alphabet {
 public:
  static constexpr int32_t blank = 0;

  /// Of all the characters in `texts`, in the order of their code points.
  explicit Alphabet(const std::vector<std::string>& texts);
  /// From class 1 on. Each is one character, or else is never a label and writes nothing.
  static Alphabet of_tokens(std::vector<std::string> tokens);
  /// SentencePiece's unigram pieces for those texts: at most `count`, or one for each character.
  static Alphabet learn_pieces(const std::vector<std::string>& texts, int count);
  /// From the bytes of a SentencePiece model.
  static Alphabet of_pieces(std::string model);

  /// With the blank.
  int64_t classes() const { return std::ssize(tokens_) + 1; }
  /// From class 1 on. A piece that begins a word begins with a space.
  const std::vector<std::string>& tokens() const { return tokens_; }
  /// Empty unless it is of pieces.
  const std::string& piece_model() const;
  /// What that class writes. Throws for the blank, or a class that it lacks.
  std::string_view text_of(int32_t label) const;

  /// The characters of `texts` that it cannot write, each once.
  std::vector<std::string> lacking(const std::vector<std::string>& texts) const;
  /// Throws for a character that it lacks.
  std::vector<int32_t> encode(std::string_view text) const;
  /// With one space between words, and none at the ends.
  std::string decode(const std::vector<int32_t>& labels) const;

 private:
  struct Pieces;
  Alphabet() = default;

  std::vector<std::string> tokens_;
  std::map<char32_t, int32_t> labels_;  // of the tokens that are one character
  std::shared_ptr<const Pieces> pieces_;
};

}  // namespace reel::speech
