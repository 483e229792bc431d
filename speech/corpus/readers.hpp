// The readers of each corpus format, and what they share. Not a public header.
#pragma once

#include <reel/core/error.hpp>
#include <reel/speech/corpus.hpp>
#include <reel/speech/strings.hpp>

namespace reel::speech {

bool looks_like_json(std::string_view text);
bool has_table_header(std::string_view text);
Corpus read_json_manifest(const std::filesystem::path& path, std::string_view text);
Corpus read_table(const std::filesystem::path& path, std::string_view text);
Corpus read_kaldi(const std::filesystem::path& folder);
/// One chapter's `.trans.txt`.
Corpus read_librispeech(const std::filesystem::path& path);

/// As composed UTF-8, with each line ended by \n alone and no byte order mark.
std::string read_text(const std::filesystem::path& path);

struct Line {
  int64_t number;
  std::string_view text;  // trimmed
};
/// Those that are not blank.
std::vector<Line> lines_of(std::string_view text);

/// The first word, and the rest.
std::pair<std::string_view, std::string_view> split_key(std::string_view line);

/// What a field holds, by its name, however that is spaced or capitalised. Of several names for one
/// thing, the lowest rank is meant.
struct Field {
  enum Kind { audio, text, offset, duration, end, other } kind = other;
  int rank = 0;

  static Field named(std::string_view name);
};

/// 0 or more, with a point or a comma. None for blank text.
std::optional<double> parse_seconds(std::string_view text, std::string_view what);
/// A duration of 0 means that it is not set, as it does to NeMo.
void set_stretch(AudioSource& audio, std::optional<double> offset, std::optional<double> duration,
                 std::optional<double> end);

bool is_file(const std::filesystem::path& path);
bool has_audio_extension(std::string_view name);

/// Finds the files that a list names. A relative name is looked for in the list's folder, and in
/// its `clips` and `wavs`. Until one is found there, it is also looked for in the working folder
/// and, if it has a folder in it or the list is a Kaldi recipe's, in the two above the list's. It
/// may have backslashes, decomposed accents or no extension.
class AudioFinder {
 public:
  explicit AudioFinder(const std::filesystem::path& folder, bool is_in_recipe = false);

  std::optional<std::filesystem::path> find(std::string_view name) const;
  /// Where it ought to be, if it is nowhere.
  std::filesystem::path operator()(std::string_view name) const;

 private:
  std::vector<std::filesystem::path> folders_;
  std::filesystem::path usual_;
  size_t own_ = 0;  // of the folders
  bool is_in_recipe_;
  mutable bool has_found_own_ = false;
};

}  // namespace reel::speech
