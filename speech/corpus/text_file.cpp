#include <iconv.h>

#include <algorithm>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/speech/corpus/readers.hpp>

namespace reel::speech {
namespace {

struct Decoded {
  std::string text;  // up to the first byte that is wrong
  bool whole;

  int64_t line() const { return std::ranges::count(text, '\n') + 1; }
};

Decoded decode(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) fail("this system cannot read ", encoding);
  std::string text(3 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  return {std::move(text), unread == 0};
}

bool is_high(char c) { return static_cast<unsigned char>(c) >= 0x80; }

// What a spreadsheet on Western Windows saves has an accent here and there. Other old encodings
// have whole words of high bytes, and nothing says which they are.
bool may_be_western(const std::string& bytes, const Decoded& as_utf8) {
  return std::ranges::none_of(as_utf8.text, is_high) && bytes.find('\0') == std::string::npos &&
         std::search_n(bytes.begin(), bytes.end(), 4, true,
                       [](char c, bool) { return is_high(c); }) == bytes.end();
}

std::string as_utf8(const std::filesystem::path& path, const std::string& bytes) {
  const char* encoding =
      bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ? "UTF-16" : "UTF-8";
  if (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0))
    encoding = bytes[0] == 0 ? "UTF-16BE" : "UTF-16LE";
  const Decoded decoded = decode(bytes, encoding);
  if (decoded.whole && decoded.text.find('\0') == std::string::npos) return decoded.text;
  if (Decoded western = decode(bytes, "WINDOWS-1252");
      western.whole && may_be_western(bytes, decoded)) {
    logging::warn(path, ":", decoded.line(),
                  ": it is not UTF-8, and is read as Windows-1252; if its accents are wrong, save "
                  "it as UTF-8");
    return std::move(western.text);
  }
  if (bytes.starts_with("PK\3\4"))
    fail(path, ": it is a workbook or an archive; save it as CSV UTF-8");
  fail(path, ":", decoded.line(), ": it is not ", encoding, " text; save it as UTF-8");
}

}  // namespace

std::string read_text(const std::filesystem::path& path) {
  const std::string decoded = as_utf8(path, read_file(path));
  std::string text;
  text.reserve(decoded.size());
  for (std::string_view rest = decoded; !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(std::min<size_t>(rest.starts_with("\r\n") ? 2 : 1, rest.size()));
    while (line.starts_with("\uFEFF"))
      line.remove_prefix(3);  // files that are joined have one each
    if (line.ends_with('\x1A')) line.remove_suffix(1);
    text += std::ranges::any_of(line, is_high) ? unicode_form(std::string(line)) : line;
    text += '\n';
  }
  return text;
}

std::vector<Line> lines_of(std::string_view text) {
  std::vector<Line> lines;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!trimmed(line).empty()) lines.push_back({number, trimmed(line)});
  }
  return lines;
}

std::pair<std::string_view, std::string_view> split_key(std::string_view line) {
  const size_t length = std::min(line.find_first_of(" \t"), line.size());
  return {line.substr(0, length), trimmed(line.substr(length))};
}

}  // namespace reel::speech
