#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <reel/core/error.hpp>
#include <reel/speech/strings.hpp>

namespace reel::speech {
namespace {

constexpr std::array form_names{"standard", "upper", "lower", "none"};

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

utf8proc_category_t category_of(char32_t point) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(point));
}

bool separates_words(char32_t point) {
  const utf8proc_category_t category = category_of(point);
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP || category == UTF8PROC_CATEGORY_CC;
}

// A byte order mark, a space of no width, or a soft hyphen.
bool is_invisible(char32_t point) { return point == 0xFEFF || point == 0x200B || point == 0xAD; }

bool is_letter(char32_t point) {
  return category_of(point) >= UTF8PROC_CATEGORY_LU && category_of(point) <= UTF8PROC_CATEGORY_NO;
}

// Signs that stand for a word stay, so that `inspect` shows them.
bool is_punctuation(char32_t point) {
  return category_of(point) >= UTF8PROC_CATEGORY_PC && category_of(point) <= UTF8PROC_CATEGORY_PO &&
         std::u32string_view(U"%&@#").find(point) == std::u32string_view::npos;
}

// What a punctuation mark becomes: a space, an apostrophe, or 0 for nothing.
char32_t in_place_of(std::u32string_view points, size_t i) {
  const bool inside =
      i > 0 && i + 1 < points.size() && is_letter(points[i - 1]) && is_letter(points[i + 1]);
  if (points[i] == '\'' || points[i] == U'’') return inside ? '\'' : ' ';
  const bool is_of_spaceless_script =
      (points[i] >= 0x3000 && points[i] <= 0x30FF) || (points[i] >= 0xFF00 && points[i] <= 0xFF65);
  return is_of_spaceless_script || (points[i] == U'·' && inside) ? 0 : ' ';
}

// Putting a run of marks in order takes quadratic time. No script has runs near this long.
void check_marks(std::string_view text) {
  constexpr size_t most = 256;
  if (text.size() <= most) return;
  size_t run = 0;
  for (const char32_t point : code_points(text)) {
    const utf8proc_category_t category = category_of(point);
    run = category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME ? run + 1 : 0;
    if (run > most) fail("the text has more than ", most, " combining marks in a row");
  }
}

}  // namespace

std::string to_string(Normalization form) { return form_names[static_cast<size_t>(form)]; }

Normalization parse_normalization(std::string_view name) {
  const auto* found = std::ranges::find(form_names, name);
  if (found == form_names.end())
    fail("there is no normalization '", std::string(name), "': use standard, upper, lower or none");
  return static_cast<Normalization>(found - form_names.begin());
}

const char* description_of(Normalization form) {
  return std::array{"lower case, without punctuation", "upper case, without punctuation",
                    "lower case, with punctuation", "as it is written"}[static_cast<size_t>(form)];
}

std::u32string code_points(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const auto length = utf8proc_iterate(bytes_of(text), std::ssize(text), &point);
    if (length < 0) fail("the text is not UTF-8");
    points.push_back(static_cast<char32_t>(point));
    text.remove_prefix(length);
  }
  return points;
}

std::string utf8(std::u32string_view points) {
  std::string text;
  for (const char32_t point : points) {
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(point), bytes.data());
    text.append(bytes.begin(), bytes.begin() + length);
  }
  return text;
}

std::string unicode_form(const std::string& text, bool composed) {
  check_marks(text);
  utf8proc_uint8_t* result = (composed ? utf8proc_NFC : utf8proc_NFD)(bytes_of(text));
  if (result == nullptr) fail("the text is not UTF-8");
  std::string copy(reinterpret_cast<char*>(result));
  std::free(result);
  return copy;
}

std::string normalize_text(std::string_view text, Normalization form) {
  const std::u32string given = code_points(text);
  const bool plain = form == Normalization::standard || form == Normalization::upper;
  std::u32string points;
  bool gap = false;
  for (size_t i = 0; i < given.size(); ++i) {
    const bool replaced = plain && is_punctuation(given[i]);
    auto point = static_cast<utf8proc_int32_t>(replaced ? in_place_of(given, i) : given[i]);
    if ((replaced && point == 0) || is_invisible(point)) continue;
    if (separates_words(point)) {
      gap = !points.empty();
      continue;
    }
    if (gap) points.push_back(' ');
    gap = false;
    if (form != Normalization::none)
      point = (form == Normalization::upper ? utf8proc_toupper : utf8proc_tolower)(point);
    points.push_back(static_cast<char32_t>(point));
  }
  return unicode_form(utf8(points));
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const size_t length = std::min(text.find_first_of(" \t"), text.size());
    if (length > 0) words.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return words;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view no_break = "\u00a0";
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    text.remove_suffix(text.size() - (text.find_last_not_of(" \t\r\n") + 1));
    if (text.starts_with(no_break)) text.remove_prefix(no_break.size());
    if (text.ends_with(no_break)) text.remove_suffix(no_break.size());
  }
  return text;
}

std::string ascii_lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

}  // namespace reel::speech
