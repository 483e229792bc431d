// From a model's output to words.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/speech/alphabet.hpp>
#include <vector>

namespace reel::speech {

/// The best class of each frame of `logits` [time, classes], with runs merged and blanks dropped.
std::vector<int32_t> greedy_decode(const Tensor& logits, int32_t blank = 0);

/// The fewest frames from which CTC can give these labels: one each, and one between repeats.
int64_t frames_needed(const std::vector<int32_t>& labels);

struct Word {
  std::string text;
  double start, end;  // seconds
  double confidence;  // the geometric mean of its labels' probabilities
};

/// The words of `labels`, where their likeliest path through `logits` [time, classes] puts them.
/// Throws if there is no such path.
std::vector<Word> timed_words(const Tensor& logits, const std::vector<int32_t>& labels,
                              const Alphabet& alphabet, double frame_seconds);

/// With a space between them.
std::string text_of(const std::vector<Word>& words);

}  // namespace reel::speech
