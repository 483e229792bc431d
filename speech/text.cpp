#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <reel/core/error.hpp>
#include <reel/speech/text.hpp>

namespace reel::speech {
namespace {

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool separates_words(char32_t point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(point));
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP || category == UTF8PROC_CATEGORY_CC;
}

std::string composed(const std::string& text) {
  utf8proc_uint8_t* result = utf8proc_NFC(bytes_of(text));
  if (result == nullptr) fail("cannot normalise the text");
  std::string copy(reinterpret_cast<char*>(result));
  std::free(result);
  return copy;
}

}  // namespace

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

std::string normalize_text(std::string_view text) {
  std::u32string points;
  bool gap = false;
  for (const char32_t point : code_points(text)) {
    if (separates_words(point)) {
      gap = !points.empty();
      continue;
    }
    if (gap) points.push_back(' ');
    gap = false;
    points.push_back(static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(point))));
  }
  return composed(utf8(points));
}

}  // namespace reel::speech
