// From a model's output to words.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/speech/alphabet.hpp>
#include <vector>

namespace reel::speech {

/// The best class of each frame of `logits` [time, classes], with runs merged and blanks dropped.
REEL_API std::vector<int32_t> greedy_decode(const Tensor& logits, int32_t blank = 0);

/// The same for each sample of `logits` [batch, time, classes], up to its number of `frames`.
REEL_API std::vector<std::vector<int32_t>> greedy_decode(const Tensor& logits, const Tensor& frames,
                                                         int32_t blank = 0);

/// A label that a search has written.
struct Emission {
  int32_t label = 0;
  int64_t frame = 0,
          duration = 0;  // in frames: how long it lasts, or how far a transducer then moved on
  double probability = 0;
};

/// The fewest frames from which CTC can give these labels: one each, and one between repeats.
REEL_API int64_t frames_needed(const std::vector<int32_t>& labels);

/// In a script without spaces, such as Chinese, a dictionary finds the words.
struct Word {
  std::string text;
  double start = 0, end = 0;  // seconds
  double confidence = 0;      // the geometric mean of its labels' probabilities
  bool said = true;     // false for a transcript's word that the audio lacks; it has no duration
  bool joined = false;  // no space comes before it
};

/// `labels`, where their likeliest path through `logits` [time, classes] puts them. Throws if there
/// is no such path.
REEL_API std::vector<Emission> emissions_of(const Tensor& logits,
                                            const std::vector<int32_t>& labels);

/// The words of `labels`, where their likeliest path through `logits` [time, classes] puts them.
/// Throws if there is no such path.
REEL_API std::vector<Word> timed_words(const Tensor& logits, const std::vector<int32_t>& labels,
                                       const Alphabet& alphabet, double frame_seconds);

REEL_API std::vector<Word> timed_words(const std::vector<Emission>& emissions,
                                       const Alphabet& alphabet, double frame_seconds);

struct Alignment {
  std::vector<Word> words;
  /// From 0 for a text that fits no better than chance, to 1 for one that the model hears whole.
  double match = 1;
};

/// Where the words of `text`, in the model's normal form, are said in `logits` [time, classes].
/// Speech that the text lacks is passed over. A word of characters that the alphabet lacks is put
/// between its neighbours, with a confidence of 0. Throws if all are such words, or if there are
/// more than five labels for each frame.
REEL_API Alignment align_text(const Tensor& logits, const std::string& text,
                              const Alphabet& alphabet, double frame_seconds);

/// The same for a model that has no CTC logits, from the words that it has `heard`. Both are paired
/// with the fewest errors, so a word that the model has missed counts as not said. Throws for more
/// than 30,000 words on either side.
REEL_API Alignment align_text(const std::vector<Word>& heard, const std::string& text);

/// With a space between them, unless they are joined.
REEL_API std::string text_of(const std::vector<Word>& words);

}  // namespace reel::speech
