#pragma once

#include <filesystem>
#include <reel/export.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace reel::speech {

/// The form in which a model learns transcripts and is scored on them. Every form is composed
/// (NFC), with one space between words and none at the ends. All but `none` drop noise marks.
struct REEL_API Normalization {
  enum Form {
    standard,  // lower case, and no punctuation but an apostrophe inside a word
    upper,     // the same in capitals
    lower,     // lower case, with its punctuation
    none,
  };

  /// Throws unless `code` is empty or a language's, such as "tr" or "tr-TR".
  Normalization(Form chosen = standard, const std::string& code = "");

  /// With `language_of(texts)`, unless it has a language.
  Normalization decided_by(const std::vector<std::string>& texts) const;
  bool operator==(const Normalization&) const = default;

  Form form;
  /// Whose rules of case apply: "und" for those that most languages share. If it is empty the text
  /// decides, so give a corpus to `decided_by` before its lines are normalised one by one.
  std::string language;
};

/// The name of its form.
REEL_API std::string to_string(const Normalization& normalization);
/// Throws for a name that `to_string` does not give.
REEL_API Normalization parse_normalization(std::string_view name, const std::string& language = "");
/// What it does, in words.
REEL_API std::string description_of(const Normalization& normalization);

/// "tr" if the texts as a whole pair I with ı and İ with i, as Turkish and Azeri do, and otherwise
/// "und". A `presumed` language stands unless they speak against it.
REEL_API std::string language_of(const std::vector<std::string>& texts,
                                 const std::string& presumed = "");

/// Throws unless `text` is UTF-8, with at most 256 combining marks in a row.
REEL_API std::string normalize_text(std::string_view text, const Normalization& normalization = {});

/// Without marks such as [noise], `<unk>` and {cough}, which are added to `dropped`. docs/text.md
/// lists them.
REEL_API std::string without_noise_marks(std::string_view text,
                                         std::vector<std::string>* dropped = nullptr);

/// The Unicode code points of UTF-8 text. Throws if it is not UTF-8.
REEL_API std::u32string code_points(std::string_view text);
REEL_API std::string utf8(std::u32string_view points);

/// What lies between spaces and tabs.
REEL_API std::vector<std::string_view> words_of(std::string_view text);

/// A file as composed UTF-8, with each line ended by \n alone and no byte order mark. A .gz is
/// unpacked. What is not Unicode is in that encoding, or with none, must look Western.
REEL_API std::string read_text(const std::filesystem::path& path, const std::string& encoding = "");

}  // namespace reel::speech
