#include <algorithm>
#include <numeric>
#include <reel/core/error.hpp>
#include <reel/speech/scoring.hpp>
#include <reel/speech/text.hpp>
#include <reel/training/progress.hpp>
#include <vector>

namespace reel::speech {
namespace {

template <class Sequence>
int64_t edit_distance(const Sequence& a, const Sequence& b) {
  std::vector<int64_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const auto& item : a) {
    int64_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const int64_t replaced = diagonal + (item == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const size_t length = std::min(text.find(' '), text.size());
    if (length > 0) words.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return words;
}

double percent(int64_t errors, int64_t total) {
  return 100 * static_cast<double>(errors) / static_cast<double>(std::max<int64_t>(total, 1));
}

}  // namespace

void ErrorRates::add(std::string_view reference, std::string_view hypothesis) {
  const std::u32string expected = code_points(reference);
  character_errors += edit_distance(expected, code_points(hypothesis));
  characters += std::ssize(expected);
  const std::vector<std::string_view> expected_words = words_of(reference);
  word_errors += edit_distance(expected_words, words_of(hypothesis));
  words += std::ssize(expected_words);
}

double ErrorRates::wer() const { return percent(word_errors, words); }
double ErrorRates::cer() const { return percent(character_errors, characters); }

std::string to_string(const ErrorRates& rates) {
  using training::fixed_text;
  return message("WER ", fixed_text(rates.wer(), 1), "% CER ", fixed_text(rates.cer(), 1), "%");
}

}  // namespace reel::speech
