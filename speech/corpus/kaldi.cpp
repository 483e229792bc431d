// Lists whose lines begin with an utterance's name: Kaldi's data folders, and LibriSpeech's
// chapters.
#include <algorithm>
#include <map>
#include <reel/core/log.hpp>
#include <reel/speech/corpus/readers.hpp>
#include <utility>

namespace reel::speech {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

// The commands of a pipeline, as a shell would split them, with no expansion.
std::vector<Words> shell_words(std::string_view command) {
  std::vector<Words> stages(1);
  bool between = true;
  char quote = 0;
  for (size_t i = 0; i < command.size(); ++i) {
    const char c = command[i];
    Words& words = stages.back();
    if (quote == 0 && (c == ' ' || c == '\t' || c == '|')) {
      if (c == '|') stages.emplace_back();
      between = true;
      continue;
    }
    if (std::exchange(between, false)) words.emplace_back();
    if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
      quote = quote == 0 ? c : '\0';
    } else if (quote == 0 && std::string_view(";&<>$`").find(c) != std::string_view::npos) {
      fail(
          "Reel runs no command, and this one is more than a conversion: list the audio file "
          "itself");
    } else {
      words.back() += c == '\\' && quote == 0 && i + 1 < command.size() ? command[++i] : c;
    }
  }
  return stages;
}

int channel_of(const std::string& number) {
  if (number.size() != 1 || number[0] < '1' || number[0] > '9')
    fail("the channel '", number, "' is not a number from 1 to 9");
  return number[0] - '1';
}

// What a converter's command line reads. Rate, width and encoding do not matter, since we convert
// too.
class Conversion {
 public:
  // A later stage of a pipeline goes on from the `earlier` ones' source.
  Conversion(Words words, AudioSource earlier)
      : words_(std::move(words)), audio_(std::move(earlier)) {}

  AudioSource source(const AudioFinder& finder) {
    const std::string program = words_.empty() ? "" : fs::path(next()).filename().string();
    const std::map<std::string, const char*> valued{
        {"flac", "-o"},
        {"cat", ""},
        {"sph2pipe", "-f -c -t"},
        {"sox", "-t -r -b -e -c -v --type --rate --bits --encoding --channels"},
        {"ffmpeg", "-f -ar -ac -ab -acodec -c:a -v -loglevel"}};
    if (!valued.contains(program))
      fail(
          "Reel runs no command, and knows only what flac, sox, sph2pipe, ffmpeg and cat would "
          "read, not '",
          program, "'");
    const std::vector<std::string_view> options = words_of(valued.at(program));
    const auto takes_value = [&](const std::string& word) {
      return std::ranges::count(options, word) > 0;
    };
    const bool is_piped = !audio_.path.empty();
    Words files;
    while (at_ < words_.size()) {
      std::string word = next();
      if (word.size() > 2 && program != "ffmpeg" && takes_value(word.substr(0, 2))) {
        words_[--at_] = word.substr(2);  // -c2
        word.resize(2);
      }
      if (takes_value(word)) {
        const std::string value = next();
        if (program == "sph2pipe" && word == "-c") audio_.channel = channel_of(value);
        if (program == "sph2pipe" && word == "-t") set_times(value);
      } else if (program == "sox" && files.size() == 1 && word == "-") {
        read_effects();
      } else if (word.starts_with("--skip") || word.starts_with("--until") || word == "-ss" ||
                 word == "-t" || word == "-to" || word == "-af") {
        fail("Reel runs no command, and cannot follow the option ", word,
             "; list stretches in segments");
      } else if ((program == "sox" && word == "-" && files.empty() && is_piped) ||
                 (!word.starts_with('-') && word != "pipe:1" && word != "/dev/stdout")) {
        files.push_back(word);
      }
    }
    if (is_piped ? files != Words{"-"} : files.size() != 1)
      fail(
          "Reel runs no command, and cannot tell which one file this reads: list the audio file "
          "itself");
    if (!is_piped) audio_.path = finder(files[0]);
    return audio_;
  }

 private:
  std::string next() { return at_ < words_.size() ? words_[at_++] : ""; }
  bool is_number_next() const {
    return at_ < words_.size() && words_[at_].find_first_of("0123456789=.") == 0;
  }

  void set_times(const std::string& range) {
    const size_t colon = std::min(range.find(':'), range.size());
    set_stretch(audio_, parse_seconds(range.substr(0, colon), "-t").value_or(0), {},
                parse_seconds(range.substr(std::min(colon + 1, range.size())), "-t"));
  }

  void read_effects() {
    while (at_ < words_.size()) {
      const std::string effect = next();
      if (effect == "remix") {
        if (const std::string channel = next(); channel != "-")
          audio_.channel = channel_of(channel);
      } else if (effect == "trim") {
        const std::optional<double> start = parse_seconds(next(), "trim");
        const std::string length = is_number_next() ? next() : "";
        const bool is_end = length.starts_with('=');
        set_stretch(audio_, start, parse_seconds(is_end ? "" : length, "trim"),
                    parse_seconds(is_end ? length.substr(1) : "", "trim"));
      } else if (effect == "rate" || effect == "channels" || effect == "dither" ||
                 effect == "downsample") {
        while (is_number_next() || (at_ < words_.size() && words_[at_].starts_with('-'))) next();
      } else {
        fail("Reel runs no command, and cannot apply sox's effect '", effect, "'");
      }
    }
  }

  Words words_;
  size_t at_ = 0;
  AudioSource audio_;
};

// Calls `use(name, the rest of the line, origin)`.
template <class Use>
void for_each_entry(const fs::path& path, const Use& use) {
  const std::string text = read_text(path);
  std::map<std::string_view, int64_t> seen;
  for (const Line& line : lines_of(text)) {
    if (line.text.starts_with('#')) continue;
    const std::string origin = message(path, ":", line.number);
    const std::pair entry = split_key(line.text);
    naming_errors(origin, [&] {
      const auto [first, fresh] = seen.emplace(entry.first, line.number);
      if (!fresh) fail(std::string(entry.first), " is already on line ", first->second);
      use(std::string(entry.first), entry.second, origin);
    });
  }
}

}  // namespace

Corpus read_kaldi(const fs::path& folder) {
  const AudioFinder finder(folder, true);
  std::map<std::string, AudioSource> sources;
  for_each_entry(folder / "wav.scp", [&](const std::string& name, std::string_view entry,
                                         const std::string&) {
    AudioSource audio;
    if (!entry.ends_with('|')) audio.path = finder(entry);
    for (const Words& stage : entry.ends_with('|') ? shell_words(entry.substr(0, entry.size() - 1))
                                                   : std::vector<Words>())
      audio = Conversion(stage, audio).source(finder);
    audio.name = name;
    sources[name] = audio;
  });
  const bool segmented = is_file(folder / "segments");
  if (segmented) {
    const std::map<std::string, AudioSource> recordings = std::exchange(sources, {});
    for_each_entry(folder / "segments", [&](const std::string& name, std::string_view entry,
                                            const std::string&) {
      const std::vector<std::string_view> fields = words_of(entry);
      if (fields.size() != 3 && fields.size() != 4)
        fail("a segment has a name, a recording, a start and an end");
      const auto recording = recordings.find(std::string(fields[0]));
      if (recording == recordings.end())
        fail("the recording ", std::string(fields[0]), " is not in wav.scp");
      if (fields[1] == fields[2]) return;  // its transcript is then named, and skipped
      AudioSource& audio = sources[name] = recording->second;
      const bool to_the_end = fields[2] == "-1" || fields[2].starts_with("-1.");
      set_stretch(audio, parse_seconds(fields[1], "start"), {},
                  parse_seconds(to_the_end ? "" : fields[2], "end"));
      if (fields.size() == 4)
        audio.channel = channel_of(message(parse_seconds(fields[3], "channel").value_or(0) + 1));
    });
  }
  Corpus corpus;
  for_each_entry(folder / "text", [&](const std::string& name, std::string_view text,
                                      const std::string& origin) {
    const auto source = sources.extract(name);
    if (source.empty())
      return logging::warn(origin, ": ", name, " has no audio in ",
                           segmented ? "segments" : "wav.scp", "; skipped");
    corpus.push_back({source.mapped(), normalize_text(text, Normalization::none), origin});
  });
  if (!sources.empty())
    logging::warn(folder / "text", ": ", sources.size(), " utterances, such as ",
                  sources.begin()->first, ", have no transcript; skipped");
  return corpus;
}

Corpus read_librispeech(const fs::path& path) {
  const AudioFinder finder(path.parent_path());
  Corpus corpus;
  for_each_entry(
      path, [&](const std::string& name, std::string_view text, const std::string& origin) {
        const fs::path usual = path.parent_path() / (name + ".flac");
        const AudioSource audio{is_file(usual) ? usual : finder.find(name).value_or(usual)};
        corpus.push_back({audio, normalize_text(text, Normalization::none), origin});
      });
  return corpus;
}

}  // namespace reel::speech
