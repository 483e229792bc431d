#include <unicode/uchar.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <reel/core/printable.hpp>
#include <reel/core/support/json.hpp>
#include <reel/speech/decoding/subtitles.hpp>
#include <reel/speech/text/strings.hpp>
#include <reel/speech/word_formats.hpp>
#include <reel/training/progress.hpp>

namespace reel::speech {
namespace {

using training::fixed_text;

std::string clock_text(double seconds, char point) {
  const auto digits = [](int64_t value, size_t least) {
    const std::string text = std::to_string(value);
    return std::string(least - std::min(least, text.size()), '0') + text;
  };
  const int64_t ms = std::llround(seconds * 1000);
  return message(digits(ms / 3'600'000, 2), ":", digits(ms / 60'000 % 60, 2), ":",
                 digits(ms / 1000 % 60, 2), std::string(1, point), digits(ms % 1000, 3));
}

// Players take <i>, {\b}, \N and &lt; as markup. A joiner, which has no width, keeps those text.
std::string as_caption(std::string_view text) {
  std::string result;
  for (; !text.empty(); text.remove_prefix(1)) {
    result += text[0];
    const bool is_entity = text[0] == '&' && text.find(';') < text.find(' ');
    if (text[0] == '<' || text[0] == '{' || text[0] == '\\' || text.starts_with("->") || is_entity)
      result += "\u2060";
  }
  return printable(result);
}

std::string as_subtitles(const std::vector<Word>& words, bool is_for_web) {
  const auto escaped = [](const std::string& line) {
    return replaced(replaced(replaced(printable(line), "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
  };
  const char point = is_for_web ? '.' : ',';
  std::string text = is_for_web ? "WEBVTT\n\n" : "";
  for (int number = 1; const auto& [lines, start, end] : cues_of(words)) {
    text +=
        message(number++, "\n", clock_text(start, point), " --> ", clock_text(end, point), "\n");
    for (const std::string& line : lines)
      text += (is_for_web ? escaped(line) : as_caption(line)) + "\n";
    text += "\n";
  }
  return text;
}

// Praat's intervals cover all the time, and none may be empty.
std::string as_textgrid(const std::vector<Word>& words, double seconds) {
  std::string intervals;
  int count = 0;
  int64_t done = 0;  // milliseconds
  const auto time_text = [](int64_t time) {
    return fixed_text(static_cast<double>(time) / 1000, 3);
  };
  const auto add = [&](int64_t end, const std::string& text) {
    intervals += message("        intervals [", ++count, "]:\n            xmin = ", time_text(done),
                         "\n            xmax = ", time_text(end), "\n            text = \"",
                         replaced(printable(text), "\"", "\"\""), "\"\n");
    done = end;
  };
  for (const Word& word : words) {
    if (!word.said) continue;
    if (const int64_t start = std::llround(word.start * 1000); start > done) add(start, "");
    add(std::max<int64_t>(std::llround(word.end * 1000), done + 1), word.text);
  }
  if (const int64_t end = std::max<int64_t>(std::llround(seconds * 1000), 1); end > done)
    add(end, "");
  return message("File type = \"ooTextFile\"\nObject class = \"TextGrid\"\n\nxmin = 0\nxmax = ",
                 time_text(done),
                 "\ntiers? <exists>\nsize = 1\nitem []:\n    item [1]:\n        class = "
                 "\"IntervalTier\"\n        name = \"words\"\n        xmin = 0\n        xmax = ",
                 time_text(done), "\n        intervals: size = ", count, "\n", intervals);
}

std::string as_json(const AudioSource& audio, const std::vector<Word>& words,
                    const std::string& language) {
  std::string list;
  for (const Word& word : words) {
    list += message(list.empty() ? "" : ", ", R"({"word": )", json_text(word.text),
                    R"(, "start": )", fixed_text(word.start, 3), R"(, "end": )",
                    fixed_text(word.end, 3), R"(, "confidence": )", fixed_text(word.confidence, 3),
                    word.said ? "" : R"(, "said": false)", "}");
  }
  return printable(message(R"({"audio": )", json_text(audio.path.string()),
                           audio.channel ? message(R"(, "channel": )", *audio.channel + 1) : "",
                           language.empty() ? "" : R"(, "language": )" + json_text(language),
                           R"(, "text": )", json_text(text_of(words)), R"(, "words": [)", list,
                           "]}")) +
         "\n";
}

// Readers of CTM split a line at any kind of space.
std::string ctm_field(std::string_view text) {
  std::u32string points = code_points(printable(text));
  std::ranges::replace_if(
      points, [](char32_t point) { return u_isUWhiteSpace(static_cast<UChar32>(point)) != 0; },
      '_');
  return points.empty() ? "_" : utf8(points);
}

}  // namespace

WordFormat parse_word_format(std::string_view name) {
  constexpr std::array names{"text", "json", "ctm", "srt", "vtt", "textgrid"};
  const auto* found = std::ranges::find(names, ascii_lower(name));
  if (found == names.end())
    fail("there is no format '", std::string(name), "': use text, json, ctm, srt, vtt or textgrid");
  return static_cast<WordFormat>(found - names.begin());
}

std::string format_words(const AudioSource& audio, const std::vector<Word>& words,
                         WordFormat format, const std::string& language) {
  if (format == WordFormat::json) return as_json(audio, words, language);
  if (format == WordFormat::textgrid)
    return as_textgrid(words, audio.offset + audio.duration.value_or(0));
  if (format == WordFormat::srt || format == WordFormat::vtt)
    return as_subtitles(words, format == WordFormat::vtt);
  std::string name = ctm_field(audio.name.empty() ? audio.path.stem().string() : audio.name);
  std::ranges::replace(name, ';', '_');  // which starts a comment
  std::string text;
  for (const Word& word : words) {
    const std::string start = fixed_text(word.start, 2),
                      confidence = fixed_text(word.confidence, 3);
    text += format == WordFormat::ctm ? message(name, " ", audio.channel.value_or(0) + 1, " ",
                                                start, " ", fixed_text(word.end - word.start, 2),
                                                " ", ctm_field(word.text), " ", confidence, "\n")
                                      : message(start, "\t", fixed_text(word.end, 2), "\t",
                                                confidence, "\t", printable(word.text), "\n");
  }
  return text;
}

}  // namespace reel::speech
