#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <reel/core/error.hpp>
#include <reel/speech/alphabet.hpp>
#include <reel/speech/text.hpp>
#include <set>

namespace reel::speech {
namespace {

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

Alphabet Alphabet::of_tokens(std::vector<std::string> tokens) {
  Alphabet alphabet;
  alphabet.tokens_ = std::move(tokens);
  int32_t label = 0;
  for (const std::string& token : alphabet.tokens_) {
    const std::u32string points = code_points(token);
    ++label;
    if (points.size() == 1) alphabet.labels_.emplace(points[0], label);
  }
  return alphabet;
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
  return alphabet;
}

const std::string& Alphabet::piece_model() const {
  static const std::string none;
  return pieces_ ? pieces_->model : none;
}

std::string_view Alphabet::text_of(int32_t label) const {
  if (label < 1 || label >= classes()) fail("the alphabet has no character for class ", label);
  const std::string& token = tokens_[label - 1];
  const bool is_marker =
      !pieces_ && token.size() > 1 && code_points(token).size() > 1;  // such as <unk>
  return is_marker ? std::string_view() : token;
}

std::vector<std::string> Alphabet::lacking(const std::vector<std::string>& texts) const {
  std::vector<std::string> result;
  for (const char32_t point : characters_of(texts)) {
    if (!labels_.contains(point)) result.push_back(utf8({&point, 1}));
  }
  return result;
}

std::vector<int32_t> Alphabet::encode(std::string_view text) const {
  std::vector<int32_t> labels;
  for (const char32_t point : code_points(text)) {
    const auto found = labels_.find(point);
    if (found == labels_.end())
      fail("the character '", utf8({&point, 1}), "' is not in the alphabet");
    labels.push_back(found->second);
  }
  if (pieces_) check(pieces_->processor.Encode(text, &labels));
  return labels;
}

std::string Alphabet::decode(const std::vector<int32_t>& labels) const {
  std::string text;
  for (const int32_t label : labels) text += text_of(label);
  return normalize_text(text, Normalization::none);
}

}  // namespace reel::speech
