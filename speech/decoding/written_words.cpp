// Gives aligned words the spelling that they have in a text.
#include <algorithm>
#include <reel/speech/decoding/segmentation.hpp>
#include <reel/speech/word_formats.hpp>

namespace reel::speech {
namespace {

// Gives a written word the time of one more aligned word that it stands for.
void extend(Word& written, const Word& aligned) {
  if (!written.said) {
    written.start = aligned.start;
    written.confidence = aligned.confidence;
  }
  if (!written.said || aligned.said) written.end = aligned.end;
  written.said = written.said || aligned.said;
}

}  // namespace

// Both are the same letters once they are normalised, so counting bytes pairs them.
std::vector<Word> as_written(const std::vector<Word>& words, const std::string& text,
                             const Normalization& normalization) {
  const Normalization form = normalization.decided_by({text});
  const std::string spoken = normalize_text(
      form.form == Normalization::none ? text : without_noise_marks(text), Normalization::none);
  std::vector<Word> result;
  auto next = words.begin();
  int64_t ahead = 0;  // the bytes of the aligned words that are taken, less those of the written
  for (const std::string_view run : words_of(spoken)) {
    for (const std::string_view written : words_in_run(run)) {
      const bool joined = written.data() != run.data();
      const int64_t bytes =
          std::ranges::count_if(normalize_text(written, form), [](char c) { return c != ' '; });
      if (result.empty() || (bytes > 0 && ahead == 0 && next != words.begin())) {
        result.push_back({.text = std::string(written), .said = false, .joined = joined});
      } else {
        result.back().text.append(joined ? "" : " ").append(written);
      }
      for (ahead -= bytes; ahead < 0 && next != words.end(); ahead += std::ssize(next++->text))
        extend(result.back(), *next);
    }
  }
  if (words.empty() || ahead != 0 || next != words.end()) return words;
  // So that no space parts it from the utterance before.
  result[0].joined = std::ranges::any_of(code_points(result[0].text), is_spaceless);
  return result;
}

}  // namespace reel::speech
