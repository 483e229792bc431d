// Cues are chosen together, for the least cost in all. A cut costs nothing after a sentence, little
// after a clause or in a pause, and much elsewhere; so does a cue that goes before it can be read.
#include <unicode/uchar.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <reel/speech/decoding/segmentation.hpp>
#include <reel/speech/decoding/subtitles.hpp>
#include <reel/speech/text.hpp>
#include <span>

namespace reel::speech {
namespace {

// A Chinese, Japanese or Korean character counts for this many letters, so 16 of them fill a line.
constexpr double wide_letter = 2.6;
constexpr double letters_a_second = 17, least_seconds = 1;
// How much earlier than its first word a cue may come, if it cannot stay long enough.
constexpr double most_lead = 0.5;
// Times are rounded to milliseconds afterwards.
constexpr double most_seconds = cue_seconds - 0.001;

double width_of(std::string_view text) {
  double width = 0;
  for (const char32_t point : code_points(text)) {
    const int32_t kind = u_getIntPropertyValue(static_cast<UChar32>(point), UCHAR_EAST_ASIAN_WIDTH);
    width += kind == U_EA_WIDE || kind == U_EA_FULLWIDTH ? wide_letter : 1;
  }
  return width;
}

double reading_seconds(double width) {
  return std::clamp(width / letters_a_second, least_seconds, most_seconds);
}

// Of a cut after that word.
double cut_cost(const Word& word, const Word& next) {
  const std::u32string points = code_points(word.text);
  const size_t last = points.find_last_not_of(U"\"')]”’»」』）");
  const auto has = [&](UProperty property) {
    return last != std::u32string::npos &&
           u_hasBinaryProperty(static_cast<UChar32>(points[last]), property) != 0;
  };
  constexpr std::array titles{"Mr.", "Mrs.", "Ms.", "Dr.", "Prof.", "St.",
                              "Sr.", "Sra.", "Hr.", "Fr.", "Mme."};
  const bool is_initial =
      points.size() == 2 && points[1] == '.' && u_isupper(static_cast<UChar32>(points[0])) != 0;
  const bool is_title = is_initial || std::ranges::count(titles, word.text) > 0;
  if (has(UCHAR_S_TERM) && !is_title) return 0;
  if (has(UCHAR_TERMINAL_PUNCTUATION) && !is_title) return 3;
  return 12 - 15 * std::clamp(next.start - word.end, 0.0, 0.6);
}

struct Part {
  Word word;
  double before = 0, after = 0;  // the width of all text up to its start, and to its end
  double cut = 0;                // the cost of one after it
};

// A word that no line can hold is cut into graphemes, which share its time.
std::vector<Part> parts_of(const std::vector<Word>& words) {
  std::vector<Part> parts;
  const auto add = [&](const Word& word) {
    const double before = parts.empty() ? 0 : parts.back().after + (word.joined ? 0 : 1);
    if (!parts.empty()) parts.back().cut = cut_cost(parts.back().word, word);
    parts.push_back({word, before, before + width_of(word.text)});
  };
  for (const Word& word : words) {
    if (!word.said || word.text.empty()) continue;
    const bool fits = width_of(word.text) <= cue_characters && word.end - word.start < most_seconds;
    const std::vector<std::string_view> pieces =
        fits ? std::vector<std::string_view>{word.text} : graphemes_of(word.text);
    const double each = (word.end - word.start) / static_cast<double>(pieces.size());
    for (size_t i = 0; i < pieces.size(); ++i) {
      const double start = word.start + each * static_cast<double>(i);
      add({.text = std::string(pieces[i]),
           .start = start,
           .end = start + std::min(each, cue_seconds),
           .joined = word.joined || i > 0});
    }
  }
  return parts;
}

double width_of(std::span<const Part> parts) { return parts.back().after - parts.front().before; }

// The parts of the first line, and the cost of that, which is infinite if two lines cannot hold
// them.
std::pair<double, size_t> line_break(std::span<const Part> parts) {
  if (parts.size() == 1 || width_of(parts) <= cue_characters) return {0, parts.size()};
  std::pair<double, size_t> best{INFINITY, 0};
  for (size_t count = 1; count < parts.size(); ++count) {
    const double upper = width_of(parts.first(count)), lower = width_of(parts.subspan(count));
    if (std::max(upper, lower) <= cue_characters)
      best = std::min(best, {parts[count - 1].cut / 3 + std::abs(upper - lower) / 20, count});
  }
  return best;
}

// For each count of parts, where the last cue begins if they are all that there is.
std::vector<size_t> best_starts(std::span<const Part> parts) {
  std::vector<double> costs(parts.size() + 1, INFINITY);
  std::vector<size_t> starts(costs.size());
  costs[0] = 0;
  for (size_t end = 1; end <= parts.size(); ++end) {
    const double next = end < parts.size() ? parts[end].word.start : INFINITY;
    double sentences = 0;  // that end inside the cue
    for (size_t first = end; first-- > 0;) {
      const std::span some = parts.subspan(first, end - first);
      const double start = some[0].word.start;
      const double breaking = line_break(some).first;
      if (some.size() > 1 &&
          (std::isinf(breaking) || some.back().word.end - start >= most_seconds ||
           some[1].word.start - some[0].word.end > cue_pause))
        break;
      sentences += some.size() > 1 && some[0].cut == 0 ? 1 : 0;
      const double haste = std::max(0.0, 1 - (next - start) / least_seconds);
      const double cost =
          costs[first] + 1 + some.back().cut + breaking + 2 * sentences + 30 * haste;
      if (cost < costs[end]) std::tie(costs[end], starts[end]) = std::pair(cost, first);
    }
  }
  return starts;
}

std::string line_of(std::span<const Part> parts) {
  std::vector<Word> words(parts.size());
  std::ranges::transform(parts, words.begin(), &Part::word);
  return text_of(words);
}

}  // namespace

std::vector<Cue> cues_of(const std::vector<Word>& words) {
  const std::vector<Part> parts = parts_of(words);
  const std::vector<size_t> starts = best_starts(parts);
  std::vector<std::span<const Part>> groups;
  for (size_t end = parts.size(); end > 0; end = starts[end])
    groups.emplace_back(&parts[starts[end]], end - starts[end]);
  std::ranges::reverse(groups);
  std::vector<Cue> cues;
  for (size_t i = 0; i < groups.size(); ++i) {
    const std::span<const Part> some = groups[i];
    const size_t count = line_break(some).second;
    Cue cue{{line_of(some.first(count))}, some[0].word.start, some.back().word.end};
    if (count < some.size()) cue.lines.push_back(line_of(some.subspan(count)));
    const double needed = reading_seconds(width_of(some));
    const double next = i + 1 < groups.size() ? groups[i + 1][0].word.start : INFINITY;
    cue.end = std::max(cue.end, std::min(cue.start + needed, next));
    const double earliest = std::max(cues.empty() ? 0 : cues.back().end, cue.start - most_lead);
    cue.start = std::min(cue.start, std::max(cue.end - needed, earliest));
    cues.push_back(std::move(cue));
  }
  return cues;
}

}  // namespace reel::speech
