// What the fields of a list mean: their names, their times and their paths.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <reel/speech/corpus/readers.hpp>

namespace reel::speech {
namespace {

namespace fs = std::filesystem;

constexpr size_t longest_path = 4096;

constexpr std::array audio_extensions{".wav", ".flac", ".mp3",  ".ogg",  ".opus",
                                      ".sph", ".oga",  ".aif",  ".aiff", ".au",
                                      ".m4a", ".mp4",  ".webm", ".aac",  ".wma"};

struct Names {
  Field field;
  const char* list;
};

constexpr Names known_names[] = {
    {{Field::audio, 0}, "audiofilepath audiofilename"},
    {{Field::audio, 1}, "path filename filepath audiopath audiofile wavfilename wavpath wavfile"},
    {{Field::audio, 2}, "audio wav file clip recording"},
    {{Field::text, 0}, "text sentence transcript transcription"},
    {{Field::text, 1}, "normalizedtext normalisedtext normalizedtranscription"},
    {{Field::text, 2}, "wrd words label utterance caption"},
    {{Field::offset, 0}, "offset start starttime begin begintime"},
    {{Field::duration, 0}, "duration"},
    {{Field::end, 0}, "end endtime stop stoptime"}};

}  // namespace

Field Field::named(std::string_view name) {
  std::string plain = ascii_lower(trimmed(name));
  for (const std::string_view unit : {"(s)", "_s", "sec", "secs", "seconds"}) {
    if (plain.ends_with(unit)) plain.resize(plain.size() - unit.size());
  }
  std::erase_if(plain, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '#'; });
  for (const auto& [field, list] : known_names) {
    if (std::ranges::count(words_of(list), plain) > 0) return field;
  }
  return {};
}

std::optional<double> parse_seconds(std::string_view text, std::string_view what) {
  std::string digits(trimmed(text));
  if (digits.empty()) return std::nullopt;
  std::ranges::replace(digits, ',', '.');
  double seconds = 0;
  const char* end = digits.data() + digits.size();
  // 1:02:03.5 counts in sixties.
  for (const char* at = digits.data() + (digits[0] == '+' ? 1 : 0);;) {
    double part = 0;
    const auto [next, problem] = std::from_chars(at, end, part);
    if (problem != std::errc() || !(part >= 0) || std::isinf(part) || (next != end && *next != ':'))
      fail("\"", std::string(what), "\" must be a number of seconds, not ",
           std::string(text.substr(0, 40)));
    seconds = 60 * seconds + part;
    if (next == end) return seconds;
    at = next + 1;
  }
}

void set_stretch(AudioSource& audio, std::optional<double> offset, std::optional<double> duration,
                 std::optional<double> end) {
  if (end && !offset) fail("it has an end, but no start");
  if (end && *end <= offset.value_or(0))
    fail("it ends at ", *end, " s, which is not after its start, ", offset.value_or(0), " s");
  audio.offset += offset.value_or(0);
  if (end) duration = *end - offset.value_or(0);
  if (duration.value_or(0) > 0) audio.duration = duration;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool has_audio_extension(std::string_view name) {
  const std::string plain = ascii_lower(trimmed(name));
  return std::ranges::any_of(audio_extensions,
                             [&](const char* extension) { return plain.ends_with(extension); });
}

AudioFinder::AudioFinder(const fs::path& folder, bool is_in_recipe)
    : folders_{folder}, usual_(folder), is_in_recipe_(is_in_recipe) {
  std::error_code ignored;
  for (const char* name : {"clips", "wavs"}) {
    if (fs::is_directory(folder / name, ignored)) usual_ = folders_.emplace_back(folder / name);
  }
  own_ = folders_.size();
  const fs::path above = fs::weakly_canonical(folder / ".", ignored).parent_path();
  folders_.insert(folders_.end(), {"", above, above.parent_path()});
}

std::optional<fs::path> AudioFinder::find(std::string_view name) const {
  std::string given(trimmed(name));
  if (given.empty() || given.find('\0') != std::string::npos)
    fail("the audio's name is not a path");
  if (given.size() > longest_path) return std::nullopt;

  std::ranges::replace(given, '\\', '/');
  std::vector<std::string> spellings{std::string(trimmed(name)), given, unicode_form(given),
                                     unicode_form(given, false)};
  for (size_t i = 0; i < 6 && !has_audio_extension(given); ++i)
    spellings.push_back(given + audio_extensions[i]);
  // Elsewhere, a file of the same name may be another recording.
  const bool is_bare = given.find('/') == std::string::npos && !is_in_recipe_;
  const size_t count = has_found_own_ ? own_ : (is_bare ? own_ + 1 : folders_.size());
  for (size_t i = 0; i < count; ++i) {
    for (const std::string& spelling : spellings) {
      if (!is_file(folders_[i] / spelling)) continue;
      has_found_own_ = has_found_own_ || (i < own_ && !spelling.starts_with('/'));
      return folders_[i] / spelling;
    }
  }
  return std::nullopt;
}

fs::path AudioFinder::operator()(std::string_view name) const {
  if (trimmed(name).size() > longest_path)
    fail("the audio's name has more than ", longest_path, " bytes");
  const bool bare = name.find_first_of("/\\") == std::string_view::npos;
  return find(name).value_or((bare ? usual_ : folders_[0]) / trimmed(name));
}

}  // namespace reel::speech
