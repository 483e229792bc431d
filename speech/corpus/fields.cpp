// What the fields of a list mean: their names, their times and their paths.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <reel/speech/corpus/readers.hpp>

namespace reel::speech {
namespace {

namespace fs = std::filesystem;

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
    {{Field::offset, 0}, "offset start starttime begin"},
    {{Field::duration, 0}, "duration"},
    {{Field::end, 0}, "end endtime"}};

}  // namespace

Field Field::named(std::string_view name) {
  std::string plain = ascii_lower(trimmed(name));
  if (plain.ends_with("(s)")) plain.resize(plain.size() - 3);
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

AudioFinder::AudioFinder(const fs::path& folder) : folders_{folder}, usual_(folder) {
  std::error_code ignored;
  for (const char* name : {"clips", "wavs"}) {
    if (fs::is_directory(folder / name, ignored)) usual_ = folders_.emplace_back(folder / name);
  }
  const fs::path above = fs::weakly_canonical(folder / ".", ignored).parent_path();
  folders_.insert(folders_.end(), {"", above, above.parent_path()});
}

std::optional<fs::path> AudioFinder::find(std::string_view name) const {
  std::string given(trimmed(name));
  if (given.empty() || given.find('\0') != std::string::npos)
    fail("the audio's name is not a path");
  if (is_file(folders_[0] / given)) return folders_[0] / given;
  std::ranges::replace(given, '\\', '/');
  std::vector<std::string> spellings{given, unicode_form(given), unicode_form(given, false)};
  for (size_t i = 0; i < 6 && !has_audio_extension(given); ++i)
    spellings.push_back(given + audio_extensions[i]);
  for (const fs::path& folder : folders_) {
    for (const std::string& spelling : spellings) {
      if (is_file(folder / spelling)) return folder / spelling;
    }
  }
  return std::nullopt;
}

fs::path AudioFinder::operator()(std::string_view name) const {
  const bool bare = name.find_first_of("/\\") == std::string_view::npos;
  return find(name).value_or((bare ? usual_ : folders_[0]) / trimmed(name));
}

}  // namespace reel::speech
