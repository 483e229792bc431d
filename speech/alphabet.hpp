#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <reel/export.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace reel::speech {

class Tokenizer;

/// How tokens become text, where a Hugging Face tokenizer has more to say than their list.
struct TokenRules {
  /// These write nothing and are never labels, like `<unk>`, `<pad>`, `<s>`, `</s>`, [UNK] and
  /// [PAD].
  std::vector<std::string> special_tokens{};
  /// Each token is written as a word of its own.
  bool phonemes = false;
  /// Transcripts are written in lower case, whatever the case of the tokens.
  bool lower_case = false;

  void fields(auto field) {
    field("special_tokens", special_tokens);
    field("phonemes", phonemes);
    field("lower_case", lower_case);
  }
};

/// What a model writes for each class: a character, or a piece of a word. Class 0 is CTC's blank.
class REEL_API Alphabet {
 public:
  static constexpr int32_t blank = 0;

  /// Of all the characters in `texts`, in the order of their code points.
  explicit Alphabet(const std::vector<std::string>& texts);
  /// From class 1 on. A token may have several characters.
  static Alphabet of_tokens(std::vector<std::string> tokens, TokenRules rules = {});
  /// SentencePiece's unigram pieces for those texts: at most `count`, or one for each character.
  static Alphabet learn_pieces(const std::vector<std::string>& texts, int count);
  /// From the bytes of a SentencePiece model.
  static Alphabet of_pieces(std::string model);
  /// Its token i is class i + 1. Special tokens, and those like `<|en|>`, write nothing.
  static Alphabet of_tokenizer(const Tokenizer& tokenizer);

  /// With the blank.
  int64_t classes() const { return std::ssize(tokens_) + 1; }
  /// From class 1 on. A piece that begins a word begins with a space.
  const std::vector<std::string>& tokens() const { return tokens_; }
  const TokenRules& rules() const { return rules_; }
  /// Empty unless it is of pieces.
  const std::string& piece_model() const;
  /// What that class writes. Throws for the blank, or a class that it lacks.
  std::string_view text_of(int32_t label) const;

  /// The characters, or phonemes, that it would need to write `texts`, each once.
  std::vector<std::string> lacking(const std::vector<std::string>& texts) const;
  /// With those tokens after its own, and no SentencePiece model.
  Alphabet with(const std::vector<std::string>& tokens) const;
  /// Without what it lacks, so that `encode` takes it.
  std::string writable(std::string_view text) const;
  /// Of tokens that fit, the longest is taken. Throws for a character that it lacks.
  std::vector<int32_t> encode(std::string_view text) const;
  /// With one space between words, and none at the ends.
  std::string decode(const std::vector<int32_t>& labels) const;

 private:
  struct Pieces;
  struct Part {
    std::string_view text;
    int32_t label;  // the blank for what it lacks
  };
  Alphabet() = default;
  int32_t label_of(std::string_view token) const;
  std::vector<Part> parts_of(std::string_view text) const;

  std::vector<std::string> tokens_, texts_;  // and what each writes
  TokenRules rules_;
  std::map<std::string, int32_t, std::less<>> labels_;
  size_t longest_ = 0;  // in bytes, of the tokens that `parts_of` looks for
  std::shared_ptr<const Pieces> pieces_;
  std::shared_ptr<const Tokenizer> tokenizer_;
};

}  // namespace reel::speech
