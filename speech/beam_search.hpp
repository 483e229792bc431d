#pragma once

#include <memory>
#include <reel/autograd/tensor.hpp>
#include <reel/speech/alphabet.hpp>
#include <reel/speech/hotwords.hpp>
#include <reel/speech/language_model.hpp>
#include <reel/speech/text.hpp>

namespace reel::speech {

struct BeamOptions {
  /// The prefixes that are kept from frame to frame.
  int width = 64;
  /// A transcript's score is log p(audio) + lm_weight * log p(words) + word_bonus * its words.
  double lm_weight = 0.5, word_bonus = 1;
  /// Writes only the language model's words.
  bool closed_vocabulary = false;
  Hotwords hotwords{};
};

/// CTC prefix beam search. With a language model whose vocabulary is not closed, it keeps the word
/// boundaries of which the acoustic model is sure, and joins no words into an unknown one.
class REEL_API BeamSearch {
 public:
  /// The model's words are taken in that `form`. Throws if the alphabet can write none of them.
  BeamSearch(LanguageModel model, const Alphabet& alphabet, const Normalization& form,
             const BeamOptions& options = {});
  /// Without a language model.
  explicit BeamSearch(const Alphabet& alphabet, const BeamOptions& options = {});

  /// The best labels for `logits` [time, classes]. Several threads may call it at once.
  std::vector<int32_t> operator()(const Tensor& logits) const;
  /// The same for each sample of `logits` [batch, time, classes], up to its number of `frames`.
  std::vector<std::vector<int32_t>> operator()(const Tensor& logits, const Tensor& frames) const;

 private:
  class Search;
  // The beginning of some words, spelled in bytes.
  struct Spelling {
    int32_t word = LanguageModel::none;  // that ends here; `twins_` has any others
    float outlook = -1e30F;              // the best score of any that begins so, without a history
  };
  static uint64_t key_of(int32_t spelling, char next) {
    return uint64_t(spelling) << 8 | static_cast<unsigned char>(next);
  }

  void add_word(int32_t word, const std::string& text);

  std::shared_ptr<const LanguageModel> model_;  // may be null
  BeamOptions options_;
  std::vector<std::string> tokens_;  // by class
  std::vector<Spelling> spellings_{1};
  std::unordered_map<uint64_t, int32_t> longer_;
  std::vector<int32_t> twins_;  // for each word, the next that is the same once normalised
  double unknown_lift_ = 0;     // what raises <unk> to the score of the rarest word
};

}  // namespace reel::speech
