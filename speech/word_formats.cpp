#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <reel/core/json.hpp>
#include <reel/speech/text.hpp>
#include <reel/speech/word_formats.hpp>
#include <reel/training/progress.hpp>

namespace reel::speech {
namespace {

using training::fixed_text;

std::string as_json(const AudioSource& audio, const std::vector<Word>& words) {
  std::string list;
  for (const Word& word : words) {
    list +=
        message(list.empty() ? "" : ", ", R"({"word": )", json_text(word.text), R"(, "start": )",
                fixed_text(word.start, 3), R"(, "end": )", fixed_text(word.end, 3),
                R"(, "confidence": )", fixed_text(word.confidence, 3), "}");
  }
  return message(R"({"audio": )", json_text(audio.path.string()),
                 audio.channel ? message(R"(, "channel": )", *audio.channel + 1) : "",
                 R"(, "text": )", json_text(text_of(words)), R"(, "words": [)", list, "]}\n");
}

std::string clock_text(double seconds) {
  const auto digits = [](int64_t value, size_t least) {
    const std::string text = std::to_string(value);
    return std::string(least - std::min(least, text.size()), '0') + text;
  };
  const int64_t ms = std::llround(seconds * 1000);
  return message(digits(ms / 3'600'000, 2), ":", digits(ms / 60'000 % 60, 2), ":",
                 digits(ms / 1000 % 60, 2), ",", digits(ms % 1000, 3));
}

// Players take <i> and {\b} as markup. A joiner, which has no width, keeps those text.
std::string as_caption(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    result += text[i];
    if (text[i] == '<' || text[i] == '{' || text.substr(i).starts_with("->")) result += "\u2060";
  }
  return result;
}

// A subtitle is one line, which ends at a pause.
std::string as_srt(const std::vector<Word>& words) {
  constexpr size_t most_characters = 42;
  constexpr double most_seconds = 6, pause = 0.7;
  std::string text;
  int number = 0;
  for (size_t first = 0, end = 0; first < words.size(); first = end) {
    std::string line = words[first].text;
    for (end = first + 1; end < words.size(); ++end) {
      const std::string longer = line + " " + words[end].text;
      if (code_points(longer).size() > most_characters ||
          words[end].end - words[first].start > most_seconds ||
          words[end].start - words[end - 1].end > pause)
        break;
      line = longer;
    }
    text += message(++number, "\n", clock_text(words[first].start), " --> ",
                    clock_text(words[end - 1].end), "\n", as_caption(line), "\n\n");
  }
  return text;
}

}  // namespace

WordFormat parse_word_format(std::string_view name) {
  constexpr std::array names{"text", "json", "ctm", "srt"};
  const auto* found = std::ranges::find(names, name);
  if (found == names.end())
    fail("there is no format '", std::string(name), "': use text, json, ctm or srt");
  return static_cast<WordFormat>(found - names.begin());
}

std::vector<Word> as_written(const std::vector<Word>& words, const std::string& text,
                             Normalization form) {
  std::vector<Word> result;
  std::string opening;  // punctuation before the first word
  size_t next = 0;
  for (const std::string_view written : words_of(text)) {
    const std::string plain = normalize_text(written, form);
    const size_t count = words_of(plain).size();
    if (next + count > words.size()) return words;
    if (count == 0) {
      (result.empty() ? opening : result.back().text).append(" ").append(written);
      continue;
    }
    result.push_back({std::string(written), words[next].start, words[next + count - 1].end,
                      words[next].confidence});
    next += count;
  }
  if (!result.empty() && !opening.empty())
    result[0].text = opening.substr(1) + " " + result[0].text;
  return result;
}

std::string format_words(const AudioSource& audio, const std::vector<Word>& words,
                         WordFormat format) {
  if (format == WordFormat::json) return as_json(audio, words);
  if (format == WordFormat::srt) return as_srt(words);
  std::string name = audio.name.empty() ? audio.path.stem().string() : audio.name;
  std::ranges::replace_if(name, [](unsigned char c) { return c <= ' ' || c == ';'; }, '_');
  std::string text;
  for (const auto& [word, start, end, confidence] : words) {
    text +=
        format == WordFormat::ctm
            ? message(name, " ", audio.channel.value_or(0) + 1, " ", fixed_text(start, 2), " ",
                      fixed_text(end - start, 2), " ", word, " ", fixed_text(confidence, 3), "\n")
            : message(fixed_text(start, 2), "\t", fixed_text(end, 2), "\t",
                      fixed_text(confidence, 3), "\t", word, "\n");
  }
  return text;
}

}  // namespace reel::speech
