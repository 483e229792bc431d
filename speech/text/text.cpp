#include <unicode/casemap.h>
#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <reel/speech/text/icu.hpp>
#include <reel/speech/text/strings.hpp>

namespace reel::speech {
namespace {

constexpr std::array form_names{"standard", "upper", "lower", "none"};

bool is_of(uint32_t categories, char32_t point) {
  return (U_GET_GC_MASK(static_cast<UChar32>(point)) & categories) != 0;
}

bool separates_words(char32_t point) { return is_of(U_GC_Z_MASK | U_GC_CC_MASK, point); }

// A byte order mark, a space of no width, a soft hyphen, or a bidi embedding, override or isolate.
bool is_invisible(char32_t point) {
  return point == 0xFEFF || point == 0x200B || point == 0xAD ||
         (point >= 0x202A && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
}

bool is_letter(char32_t point) { return is_of(U_GC_L_MASK | U_GC_M_MASK | U_GC_N_MASK, point); }

// Signs that stand for a word stay, so that `inspect` shows them.
bool is_punctuation(char32_t point) {
  return is_of(U_GC_P_MASK, point) &&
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

std::string evenly_spaced(std::u32string_view given, bool keeps_punctuation) {
  std::u32string points;
  bool gap = false;
  for (size_t i = 0; i < given.size(); ++i) {
    const bool replaced = !keeps_punctuation && is_punctuation(given[i]);
    const char32_t point = replaced ? in_place_of(given, i) : given[i];
    if ((replaced && point == 0) || is_invisible(point)) continue;
    if (separates_words(point)) {
      gap = !points.empty();
      continue;
    }
    if (gap) points.push_back(' ');
    gap = false;
    points.push_back(point);
  }
  return utf8(points);
}

// Putting a run of marks in order takes quadratic time. No script has runs near this long.
void check_marks(std::string_view text) {
  constexpr size_t most = 256;
  size_t run = 0;
  for (const char32_t point : code_points(text)) {
    run = is_of(U_GC_M_MASK, point) ? run + 1 : 0;
    if (run > most) fail("the text has more than ", most, " combining marks in a row");
  }
}

// Outside Turkish, İ becomes an i with a second dot, which only Lithuanian writes.
std::string without_second_dots(std::string_view text) {
  constexpr std::string_view dotted = "i\u0307";
  std::string result;
  for (size_t at = 0; (at = text.find(dotted)) != std::string_view::npos;
       text.remove_prefix(at + dotted.size()))
    result += text.substr(0, at + 1);
  return result += text;
}

}  // namespace

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; !from.empty() && (at = text.find(from)) != std::string_view::npos;
       text.remove_prefix(at + from.size()))
    result.append(text.substr(0, at)).append(to);
  return result.append(text);
}

std::string bare_language(std::string_view code) {
  return ascii_lower(code.substr(0, code.find_first_of("-_")));
}

std::string as_utf8(std::string_view bytes) {
  std::string text;
  return icu::UnicodeString::fromUTF8(bytes).toUTF8String(text);
}

Normalization::Normalization(Form chosen, const std::string& code) : form(chosen), language(code) {
  if (code.empty() || code == "und") return;
  const icu::Locale locale(code.c_str());
  if (*locale.getISO3Language() == '\0')
    fail("there is no language '", code.substr(0, 40), "': use a code such as tr, or und for any");
  language = locale.getLanguage();
}

Normalization Normalization::decided_by(const std::vector<std::string>& texts) const {
  return {form, language.empty() ? language_of(texts) : language};
}

std::string to_string(const Normalization& normalization) { return form_names[normalization.form]; }

Normalization parse_normalization(std::string_view name, const std::string& language) {
  const auto* found = std::ranges::find(form_names, name);
  if (found == form_names.end())
    fail("there is no normalization '", std::string(name), "': use standard, upper, lower or none");
  return {static_cast<Normalization::Form>(found - form_names.begin()), language};
}

std::string description_of(const Normalization& normalization) {
  const auto& [form, language] = normalization;
  if (form == Normalization::none) return "as it is written";
  return message(form == Normalization::upper ? "upper case" : "lower case",
                 language.empty() || language == "und" ? "" : " as in the language " + language,
                 form == Normalization::lower ? ", with" : ", without", " punctuation");
}

std::u32string code_points(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  std::u32string points;
  for (size_t at = 0; at < text.size();) {
    UChar32 point = 0;
    U8_NEXT(bytes, at, text.size(), point);  // NOLINT(bugprone-inc-dec-in-conditions)
    if (point < 0) fail("the text is not UTF-8");
    points.push_back(static_cast<char32_t>(point));
  }
  return points;
}

std::string utf8(std::u32string_view points) {
  std::string text;
  for (const char32_t point : points) {
    std::array<uint8_t, U8_MAX_LENGTH> bytes{};
    size_t length = 0;
    U8_APPEND_UNSAFE(bytes, length, point);
    text.append(reinterpret_cast<const char*>(bytes.data()), length);
  }
  return text;
}

std::string unicode_form(const std::string& text, bool composed) {
  check_marks(text);
  const icu::Normalizer2* normalizer =
      (composed ? icu::Normalizer2::getNFCInstance : icu::Normalizer2::getNFDInstance)(IcuStatus());
  std::string result;
  icu::StringByteSink sink(&result);
  normalizer->normalizeUTF8(0, text, sink, nullptr, IcuStatus());
  return result;
}

std::string in_case(std::string_view text, bool upper, const std::string& language) {
  std::string result;
  icu::StringByteSink sink(&result);
  if (upper) {
    icu::CaseMap::utf8ToUpper(language.c_str(), 0, text, sink, nullptr, IcuStatus());
  } else {
    icu::CaseMap::utf8ToLower(language.c_str(), 0, text, sink, nullptr, IcuStatus());
  }
  return result;
}

std::string normalize_text(std::string_view text, const Normalization& normalization) {
  const Normalization::Form form = normalization.form;
  if (form == Normalization::none) return unicode_form(evenly_spaced(code_points(text), true));
  const std::string spoken = unicode_form(
      evenly_spaced(code_points(without_noise_marks(text)), form == Normalization::lower));
  const std::string language =
      normalization.language.empty() ? language_of({spoken}) : normalization.language;
  std::string lower = in_case(spoken, false, language);
  if (language != "lt") lower = without_second_dots(lower);
  // Capitals are made from lower case, so that ß and ẞ both give SS.
  return unicode_form(form == Normalization::upper ? in_case(lower, true, language) : lower);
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
