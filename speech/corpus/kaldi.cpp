// Lists whose lines begin with an utterance's name: Kaldi's data folders, and LibriSpeech's
// chapters.
#include <map>
#include <reel/core/log.hpp>
#include <reel/speech/corpus/fields.hpp>
#include <reel/speech/corpus/pipeline.hpp>
#include <reel/speech/corpus/readers.hpp>

namespace reel::speech {
namespace {

namespace fs = std::filesystem;

// Calls `use(name, the rest of the line, origin)`.
template <class Use>
void for_each_entry(const fs::path& path, const CorpusOptions& options, const Use& use) {
  const std::string text = read_text(path, options.encoding);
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

using Sources = std::map<std::string, PipedAudio>;

Sources read_recordings(const fs::path& folder, const CorpusOptions& options) {
  const AudioFinder finder(folder, true);
  Sources sources;
  for_each_entry(folder / "wav.scp", options,
                 [&](const std::string& name, std::string_view entry, const std::string&) {
                   PipedAudio& audio = sources[name];
                   if (entry.ends_with('|')) {
                     audio = read_pipeline(entry.substr(0, entry.size() - 1), finder);
                   } else {
                     audio.source.path = finder(entry);
                   }
                   audio.source.name = name;
                 });
  return sources;
}

// Recipes mostly pick the side in wav.scp, or have a file for each, and this list only labels it.
void pick_sides(const fs::path& path, const CorpusOptions& options, Sources& sources) {
  std::vector<std::pair<AudioSource*, int>> numbered;
  int first = 1;
  for_each_entry(path, options,
                 [&](const std::string& name, std::string_view entry, const std::string&) {
                   const std::string side(split_key(entry).second);
                   if (side == "0") first = 0;
                   const auto found = sources.find(name);
                   if (found == sources.end() || found->second.is_mono) return;
                   const std::optional<AudioFacts> facts = facts_of(found->second.source.path);
                   if (!facts || facts->channels == 1) return;
                   AudioSource& audio = found->second.source;
                   audio.channel = as_side(side);
                   if (audio.channel) return;
                   const std::optional<int> number = as_channel(side);
                   if (!number) fail("the channel must be A, B or a number, not '", side, "'");
                   numbered.emplace_back(&audio, *number);
                 });
  for (const auto& [audio, number] : numbered) audio->channel = number - first;
}

Sources read_segments(const fs::path& path, const CorpusOptions& options,
                      const Sources& recordings) {
  Sources sources;
  for_each_entry(path, options,
                 [&](const std::string& name, std::string_view entry, const std::string&) {
                   const std::vector<std::string_view> fields = words_of(entry);
                   if (fields.size() != 3 && fields.size() != 4)
                     fail("a segment has a name, a recording, a start and an end");
                   const auto recording = recordings.find(std::string(fields[0]));
                   if (recording == recordings.end())
                     fail("the recording ", std::string(fields[0]), " is not in wav.scp");
                   if (fields[1] == fields[2]) return;  // its transcript is then named, and skipped
                   PipedAudio& audio = sources[name] = recording->second;
                   const bool to_the_end = fields[2] == "-1" || fields[2].starts_with("-1.");
                   set_stretch(audio.source, parse_seconds(fields[1], "start"), {},
                               parse_seconds(to_the_end ? "" : fields[2], "end"));
                   if (fields.size() == 3) return;
                   const std::optional<int> channel = as_channel(fields[3]);
                   if (!channel)
                     fail("the channel must be a number from 0, not ", std::string(fields[3]));
                   audio.pick(*channel);
                 });
  return sources;
}

}  // namespace

Corpus read_kaldi(const fs::path& folder, const CorpusOptions& options) {
  Sources sources = read_recordings(folder, options);
  if (const fs::path sides = folder / "reco2file_and_channel"; is_file(sides))
    pick_sides(sides, options, sources);
  const bool segmented = is_file(folder / "segments");
  if (segmented) sources = read_segments(folder / "segments", options, sources);
  Corpus corpus;
  if (!options.needs_text) {
    for (const auto& [name, each] : sources) corpus.push_back({each.source, "", name});
    return corpus;
  }
  for_each_entry(folder / "text", options,
                 [&](const std::string& name, std::string_view text, const std::string& origin) {
                   const auto source = sources.extract(name);
                   if (source.empty())
                     return logging::warn(origin, ": ", name, " has no audio in ",
                                          segmented ? "segments" : "wav.scp", "; skipped");
                   corpus.push_back(
                       {source.mapped().source, normalize_text(text, Normalization::none), origin});
                 });
  if (!sources.empty())
    logging::warn(folder / "text", ": ", sources.size(), " utterances, such as ",
                  sources.begin()->first, ", have no transcript; skipped");
  return corpus;
}

Corpus read_librispeech(const fs::path& path, const CorpusOptions& options) {
  const AudioFinder finder(path.parent_path());
  Corpus corpus;
  for_each_entry(
      path, options,
      [&](const std::string& name, std::string_view text, const std::string& origin) {
        const fs::path usual = path.parent_path() / (name + ".flac");
        const AudioSource audio{is_file(usual) ? usual : finder.find(name).value_or(usual)};
        corpus.push_back({audio, normalize_text(text, Normalization::none), origin});
      });
  return corpus;
}

}  // namespace reel::speech
