// Aligns a text with the words that a model has heard.
#include <algorithm>
#include <reel/speech/decoding.hpp>
#include <reel/speech/decoding/segmentation.hpp>
#include <reel/speech/scoring.hpp>
#include <reel/speech/text.hpp>
#include <utility>

namespace reel::speech {
namespace {

// What is paired: words in the standard form, or graphemes where dictionaries might cut
// differently.
struct Units {
  std::string text;  // with spaces between them
  struct Unit {
    size_t word;
    double start, end;
  };
  std::vector<Unit> list;

  explicit Units(const std::vector<Word>& words) {
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string plain = normalize_text(words[i].text, {Normalization::standard, "und"});
      std::vector<std::string_view> parts = std::ranges::any_of(code_points(plain), is_spaceless)
                                                ? graphemes_of(plain)
                                                : words_of(plain);
      std::erase(parts, " ");
      const double each =
          (words[i].end - words[i].start) / static_cast<double>(std::max<size_t>(parts.size(), 1));
      for (double start = words[i].start; const std::string_view part : parts) {
        text.append(part).append(" ");
        list.push_back({i, start, start + each});
        start += each;
      }
    }
    if (list.size() > 30'000)
      fail("a model without CTC aligns up to 30,000 words at once, and there are ", list.size(),
           "; align it in parts");
  }
};

}  // namespace

Alignment align_text(const std::vector<Word>& heard, const std::string& text) {
  std::vector<Word> words;
  for (const std::string_view run : words_of(text)) {
    for (const std::string_view word : words_in_run(run))
      words.push_back({.text = std::string(word), .joined = word.data() != run.data()});
  }
  const Units written(words);
  const Units spoken(heard);
  for (const Units::Unit& unit : written.list) words[unit.word].said = false;
  auto next_written = written.list.begin();
  auto next_spoken = spoken.list.begin();
  double same = 0;
  for (const auto& [first, second] : word_differences(written.text, spoken.text)) {
    if (!first.empty() && !second.empty()) {
      Word& word = words[next_written->word];
      if (!std::exchange(word.said, true)) word.start = next_spoken->start;
      word.end = next_spoken->end;
      if (first == second) word.confidence = heard[next_spoken->word].confidence;
      same += first == second ? 1 : 0;
    }
    next_written += first.empty() ? 0 : 1;
    next_spoken += second.empty() ? 0 : 1;
  }
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i].end == 0) words[i].start = words[i].end = words[i - 1].end;
  }
  return {std::move(words),
          written.list.empty() ? 1 : same / static_cast<double>(written.list.size())};
}

}  // namespace reel::speech
