#include <unicode/normalizer2.h>
#include <unicode/regex.h>
#include <unicode/uniset.h>

#include <reel/speech/models/settings_json.hpp>
#include <reel/speech/text/icu.hpp>
#include <reel/speech/text/strings.hpp>
#include <reel/speech/text/tokenizer/stages.hpp>

namespace reel::speech {
namespace {

using Pieces = std::vector<std::string>;

class Pattern {
 public:
  explicit Pattern(const std::string& text, bool is_literal = false)
      : pattern_(icu::RegexPattern::compile(icu::UnicodeString::fromUTF8(text),
                                            is_literal ? UREGEX_LITERAL : 0, IcuStatus())) {}

  static Pattern of(const Json& part) {
    const Json& pattern = member(part, "pattern");
    const bool is_literal = pattern.contains("String");
    return Pattern(value_or<std::string>(pattern, is_literal ? "String" : "Regex", ""), is_literal);
  }

  // Calls `take(piece, is_match)` for the matches, and for what lies between them.
  void cut(const std::string& text, const std::function<void(std::string, bool)>& take) const {
    const icu::LocalUTextPointer bytes(
        utext_openUTF8(nullptr, text.data(), std::ssize(text), IcuStatus()));
    const std::unique_ptr<icu::RegexMatcher> matcher(pattern_->matcher(IcuStatus()));
    matcher->reset(bytes.getAlias());
    matcher->setStackLimit(0, IcuStatus());  // or a long run of spaces would overflow it
    matcher->setTimeLimit(static_cast<int32_t>(1000 + text.size() / 100), IcuStatus());
    int64_t done = 0;
    while (matcher->find(IcuStatus()) != 0) {
      const int64_t start = matcher->start64(IcuStatus());
      if (start > done) take(text.substr(done, start - done), false);
      done = matcher->end64(IcuStatus());
      if (done > start) take(text.substr(start, done - start), true);
    }
    if (done < std::ssize(text)) take(text.substr(done), false);
  }

 private:
  std::shared_ptr<const icu::RegexPattern> pattern_;
};

// Bytes that print stand for themselves, and the rest for the characters from U+0100 on.
const std::u32string& byte_characters() {
  static const std::u32string table = [] {
    std::u32string all;
    for (char32_t byte = 0, spare = 256; byte < 256; ++byte)
      all += (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : spare++;
    return all;
  }();
  return table;
}

std::string to_byte_level(std::string_view text) {
  std::u32string points;
  for (const char byte : text) points += byte_characters()[static_cast<uint8_t>(byte)];
  return utf8(points);
}

Normalizer in_form(const icu::Normalizer2* form) {
  return [form](const std::string& text) {
    std::string result;
    return form->normalize(icu::UnicodeString::fromUTF8(text), IcuStatus()).toUTF8String(result);
  };
}

// From what is done to one piece.
template <class Cut>
PreTokenizer for_each_piece(const Cut& cut) {
  return [cut](const Pieces& pieces, bool is_first) {
    Pieces result;
    for (const std::string& piece : pieces) cut(piece, std::exchange(is_first, false), result);
    return result;
  };
}

PreTokenizer isolating(const Pattern& pattern) {
  return for_each_piece([pattern](const std::string& piece, bool /*is_first*/, Pieces& out) {
    pattern.cut(piece,
                [&](std::string each, bool /*is_match*/) { out.push_back(std::move(each)); });
  });
}

PreTokenizer byte_level(const Json& part) {
  const Pattern words(
      value_or(part, "use_regex", true)
          ? R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"
          : "(?s).+");
  const bool adds_space = value_or(part, "add_prefix_space", true);
  return for_each_piece([=](const std::string& piece, bool /*is_first*/, Pieces& out) {
    words.cut(
        adds_space && !piece.starts_with(' ') ? " " + piece : piece,
        [&](const std::string& word, bool /*is_match*/) { out.push_back(to_byte_level(word)); });
  });
}

PreTokenizer metaspace(const Json& part) {
  const auto mark = value_or<std::string>(part, "replacement", "▁");
  const auto scheme = value_or<std::string>(
      part, "prepend_scheme", value_or(part, "add_prefix_space", true) ? "always" : "never");
  const bool splits = value_or(part, "split", true);
  return for_each_piece([=](const std::string& piece, bool is_first, Pieces& out) {
    std::string text = replaced(piece, " ", mark);
    if (!text.starts_with(mark) && (scheme == "always" || (scheme == "first" && is_first)))
      text = mark + text;
    for (size_t start = 0, end = 0; start < text.size(); start = end) {
      end = splits ? text.find(mark, start + 1) : std::string::npos;
      out.push_back(text.substr(start, end - start));
    }
  });
}

template <class Stage>
Stage in_sequence(const Json& parts, Stage (*make)(const Json&)) {
  std::vector<Stage> stages;
  for (const Json& part : parts) stages.push_back(make(part));
  return [stages](auto value, auto... more) {
    for (const Stage& stage : stages) value = stage(std::move(value), more...);
    return value;
  };
}

}  // namespace

Normalizer make_normalizer(const Json& part) {
  if (part.is_null()) return std::identity();
  const auto type = value_or<std::string>(part, "type", "");
  const auto text_of = [&](const char* key) { return value_or<std::string>(part, key, ""); };
  if (type == "Sequence") return in_sequence(member(part, "normalizers"), make_normalizer);
  if (type == "NFC") return in_form(icu::Normalizer2::getNFCInstance(IcuStatus()));
  if (type == "NFKC") return in_form(icu::Normalizer2::getNFKCInstance(IcuStatus()));
  if (type == "Precompiled") return make_precompiled(text_of("precompiled_charsmap"));
  if (type == "Prepend")
    return [start = text_of("prepend")](const std::string& text) {
      return text.empty() ? text : start + text;
    };
  if (type == "Strip") {
    return [left = value_or(part, "strip_left", true), right = value_or(part, "strip_right", true)](
               const std::string& text) { return std::string(stripped(text, left, right)); };
  }
  if (type != "Replace") fail("its normalizer is \"", type.substr(0, 40), "\", which Reel lacks");
  return [pattern = Pattern::of(part), content = text_of("content")](const std::string& text) {
    std::string result;
    pattern.cut(text, [&](const std::string& piece, bool is_match) {
      result += is_match ? content : piece;
    });
    return result;
  };
}

PreTokenizer make_pre_tokenizer(const Json& part) {
  if (part.is_null()) return [](Pieces pieces, bool /*is_first*/) { return pieces; };
  const auto type = value_or<std::string>(part, "type", "");
  if (type == "Sequence") return in_sequence(member(part, "pretokenizers"), make_pre_tokenizer);
  if (type == "ByteLevel") return byte_level(part);
  if (type == "Metaspace") return metaspace(part);
  if (type == "Digits")
    return isolating(
        Pattern(value_or(part, "individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)"));
  const auto behavior = value_or<std::string>(part, "behavior", "");
  if (type == "Split" && behavior == "Isolated") return isolating(Pattern::of(part));
  fail("its pre-tokenizer is \"", (behavior + type).substr(0, 40), "\", which Reel lacks");
}

std::string from_byte_level(std::string_view token) {
  std::string bytes;
  for (const char32_t point : code_points(token)) {
    const size_t byte = byte_characters().find(point);
    if (byte == std::u32string::npos) return std::string(token);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string_view stripped(std::string_view text, bool left, bool right) {
  static const icu::UnicodeSet spaces(u"[:White_Space:]", IcuStatus());
  if (left)
    text.remove_prefix(
        spaces.spanUTF8(text.data(), static_cast<int32_t>(text.size()), USET_SPAN_SIMPLE));
  return right ? text.substr(0, spaces.spanBackUTF8(text.data(), static_cast<int32_t>(text.size()),
                                                    USET_SPAN_SIMPLE))
               : text;
}

}  // namespace reel::speech
