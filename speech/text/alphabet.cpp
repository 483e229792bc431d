#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <algorithm>
#include <array>
#include <bit>
#include <reel/core/error.hpp>
#include <reel/speech/alphabet.hpp>
#include <reel/speech/text/strings.hpp>
#include <reel/speech/tokenizer.hpp>
#include <set>

namespace reel::speech {
namespace {

constexpr std::array usual_special_tokens{"", "<unk>", "<pad>", "<s>", "</s>", "[UNK]", "[PAD]"};
constexpr size_t longest_token = 256;  // bytes

// The bytes of the character that begins with this one.
size_t length_of(unsigned char lead) { return std::max(std::countl_one(lead), 1); }

std::set<char32_t> characters_of(const std::vector<std::string>& texts) {
  std::set<char32_t> seen;
  for (const std::string& text : texts) {
    for (const char32_t point : code_points(text)) seen.insert(point);
  }
  return seen;
}

void check(const sentencepiece::util::Status& status) {
  if (!status.ok()) fail("SentencePiece: ", status.error_message());
}

class Sentences final : public sentencepiece::SentenceIterator {
 public:
  explicit Sentences(const std::vector<std::string>& texts)
      : at_(texts.begin()), end_(texts.end()) {}

  bool done() const override { return at_ == end_; }
  void Next() override { ++at_; }
  const std::string& value() const override { return *at_; }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  std::vector<std::string>::const_iterator at_, end_;
};

}  // namespace

// The model's unknown piece has the number 0, which serves as the blank.
struct Alphabet::Pieces {
  std::string model;
  sentencepiece::SentencePieceProcessor processor;
};

Alphabet::Alphabet(const std::vector<std::string>& texts) {
  for (const char32_t point : characters_of(texts)) tokens_.push_back(utf8({&point, 1}));
  *this = of_tokens(tokens_);
}

Alphabet Alphabet::of_tokens(std::vector<std::string> tokens, TokenRules rules) {
  std::set<std::string> special(usual_special_tokens.begin(), usual_special_tokens.end());
  special.insert(rules.special_tokens.begin(), rules.special_tokens.end());
  Alphabet alphabet;
  for (const std::string& token : tokens) {
    code_points(token);  // throws unless it is UTF-8
    std::string& text = alphabet.texts_.emplace_back();
    if (special.contains(token)) continue;
    if (token.size() > longest_token) fail("a token has more than ", longest_token, " bytes");
    text = rules.phonemes ? " " + token : token;
    alphabet.labels_.emplace(token, alphabet.texts_.size());
    alphabet.longest_ = std::max(alphabet.longest_, token.size());
  }
  alphabet.tokens_ = std::move(tokens);
  alphabet.rules_ = std::move(rules);
  return alphabet;
}

Alphabet Alphabet::with(const std::vector<std::string>& tokens) const {
  std::vector<std::string> all = tokens_;
  TokenRules rules = rules_;
  for (const std::string& token : tokens) std::erase(rules.special_tokens, all.emplace_back(token));
  return of_tokens(std::move(all), std::move(rules));
}

Alphabet Alphabet::learn_pieces(const std::vector<std::string>& texts, int count) {
  Sentences sentences(texts);
  std::string model;
  const int64_t size = std::max<int64_t>(count, std::ssize(characters_of(texts)) + 1) + 1;
  const std::unordered_map<std::string, std::string> flags{{"vocab_size", message(size)},
                                                           {"hard_vocab_limit", "false"},
                                                           {"character_coverage", "1"},
                                                           {"normalization_rule_name", "identity"},
                                                           {"unk_id", "0"},
                                                           {"bos_id", "-1"},
                                                           {"eos_id", "-1"},
                                                           {"max_sentence_length", "65536"},
                                                           {"num_threads", "1"},
                                                           {"minloglevel", "2"}};
  check(sentencepiece::SentencePieceTrainer::Train(flags, &sentences, &model));
  return of_pieces(std::move(model));
}

Alphabet Alphabet::of_pieces(std::string model) {
  const auto pieces = std::make_shared<Pieces>(std::move(model));
  check(pieces->processor.LoadFromSerializedProto(pieces->model));
  if (pieces->processor.unk_id() != blank)
    fail("SentencePiece: the unknown piece must have the number 0");
  std::vector<std::string> tokens;
  for (int i = 1; i < pieces->processor.GetPieceSize(); ++i) {
    const std::string& piece = pieces->processor.IdToPiece(i);
    tokens.push_back(piece.starts_with("▁") ? " " + piece.substr(3) : piece);
  }
  Alphabet alphabet = of_tokens(std::move(tokens));
  alphabet.pieces_ = pieces;
  alphabet.longest_ = 0;  // SentencePiece needs a piece for each character
  return alphabet;
}

Alphabet Alphabet::of_tokenizer(const Tokenizer& tokenizer) {
  Alphabet alphabet;
  for (int32_t id = 0; id < tokenizer.size(); ++id) {
    const std::string& token = alphabet.tokens_.emplace_back(tokenizer.bytes_of(id));
    const bool is_silent =
        tokenizer.is_special(id) || (token.starts_with("<|") && token.ends_with("|>"));
    alphabet.texts_.push_back(is_silent ? "" : token);
  }
  alphabet.tokenizer_ = std::make_shared<const Tokenizer>(tokenizer);
  return alphabet;
}

const std::string& Alphabet::piece_model() const {
  static const std::string none;
  return pieces_ ? pieces_->model : none;
}

std::string_view Alphabet::text_of(int32_t label) const {
  if (label < 1 || label >= classes()) fail("the alphabet has no character for class ", label);
  return texts_[label - 1];
}

int32_t Alphabet::label_of(std::string_view token) const {
  const auto found = labels_.find(token);
  return found != labels_.end() ? found->second : blank;
}

// From the end back, each place gets the longest token of those that leave the least unwritten.
std::vector<Alphabet::Part> Alphabet::parts_of(std::string_view text) const {
  std::vector<Part> parts;
  code_points(text);  // throws unless it is UTF-8
  if (rules_.phonemes) {
    for (const std::string_view word : words_of(text)) parts.push_back({word, label_of(word)});
    return parts;
  }
  std::vector<Part> best(text.size());
  std::vector<size_t> unwritten(text.size() + 1);
  for (size_t at = text.size(); at-- > 0;) {
    const std::string_view rest = text.substr(at);
    const std::string_view character = rest.substr(0, length_of(rest[0]));
    best[at] = {character, label_of(character)};
    unwritten[at] = unwritten[at + character.size()] + (best[at].label == blank ? 1 : 0);
    for (size_t n = character.size() + 1; n <= std::min(longest_, rest.size()); ++n) {
      const int32_t label = label_of(rest.substr(0, n));
      if (label == blank || unwritten[at + n] > unwritten[at]) continue;
      best[at] = {rest.substr(0, n), label};
      unwritten[at] = unwritten[at + n];
    }
  }
  for (size_t at = 0; at < text.size(); at += best[at].text.size()) parts.push_back(best[at]);
  return parts;
}

std::vector<std::string> Alphabet::lacking(const std::vector<std::string>& texts) const {
  std::set<std::string> found;
  for (const std::string& text : texts) {
    if (tokenizer_) {
      std::ranges::move(tokenizer_->unknown_in(text), std::inserter(found, found.end()));
      continue;
    }
    for (const Part& part : parts_of(text)) {
      if (part.label == blank) found.emplace(part.text);
    }
  }
  return {found.begin(), found.end()};
}

std::string Alphabet::writable(std::string_view text) const {
  std::string result;
  if (tokenizer_) {
    for (const char32_t point : code_points(text)) {
      const std::string character = utf8({&point, 1});
      if (tokenizer_->unknown_in(character).empty()) result += character;
    }
    return std::string(trimmed(result));
  }
  for (const Part& part : parts_of(text)) {
    if (part.label != blank) result += text_of(part.label);
  }
  return std::string(trimmed(result));
}

std::vector<int32_t> Alphabet::encode(std::string_view text) const {
  std::vector<int32_t> labels;
  if (tokenizer_ && !text.empty()) {
    const std::string spaced = " " + std::string(text);  // so that the first word is as any other
    for (const std::string& character : tokenizer_->unknown_in(spaced))
      fail("'", character, "' is not in the alphabet");
    for (const int32_t id : tokenizer_->encode(spaced)) labels.push_back(id + 1);
    return labels;
  }
  for (const Part& part : parts_of(text)) {
    if (part.label == blank) fail("'", std::string(part.text), "' is not in the alphabet");
    labels.push_back(part.label);
  }
  if (pieces_) check(pieces_->processor.Encode(text, &labels));
  return labels;
}

std::string Alphabet::decode(const std::vector<int32_t>& labels) const {
  std::string text;
  for (const int32_t label : labels) text += text_of(label);
  text = as_utf8(text);
  return normalize_text(rules_.lower_case ? in_case(text, false) : text, Normalization::none);
}

}  // namespace reel::speech
