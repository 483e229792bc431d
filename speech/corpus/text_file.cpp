#include <iconv.h>

#include <algorithm>
#include <array>
#include <memory>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/speech/corpus/readers.hpp>

namespace reel::speech {
namespace {

constexpr int64_t most_bytes = int64_t{2} << 30, most_lines = 100'000'000;

struct Decoded {
  std::string text;  // up to the first byte that is wrong
  bool whole;

  int64_t line() const { return std::ranges::count(text, '\n') + 1; }
};

Decoded decode(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) fail("this system cannot read ", encoding);
  const std::unique_ptr<void, decltype(&iconv_close)> owner(converter, iconv_close);
  std::string text;
  char* in = const_cast<char*>(bytes.data());  // iconv only reads it
  size_t unread = bytes.size();
  for (bool is_full = true; is_full;) {
    std::array<char, 1 << 16> block;
    char* out = block.data();
    size_t room = block.size();
    is_full = iconv(converter, &in, &unread, &out, &room) == SIZE_MAX && errno == E2BIG;
    text.append(block.data(), out);
  }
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
  Decoded decoded = decode(bytes, encoding);
  if (decoded.whole && decoded.text.find('\0') == std::string::npos) return std::move(decoded.text);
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
  const std::string decoded = as_utf8(path, read_file(path, most_bytes));
  if (std::max(std::ranges::count(decoded, '\n'), std::ranges::count(decoded, '\r')) > most_lines)
    fail(path, ": it has more than ", most_lines, " lines");
  std::string text;
  text.reserve(decoded.size());
  std::string_view rest = decoded;
  for (int64_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(std::min<size_t>(rest.starts_with("\r\n") ? 2 : 1, rest.size()));
    while (line.starts_with("\uFEFF"))
      line.remove_prefix(3);  // files that are joined have one each
    if (line.ends_with('\x1A')) line.remove_suffix(1);
    const auto composed = [&] { return unicode_form(std::string(line)); };
    text += std::ranges::any_of(line, is_high) ? naming_errors(message(path, ":", number), composed)
                                               : line;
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
