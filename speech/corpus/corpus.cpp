// Recognises a corpus's format.
#include <algorithm>
#include <reel/speech/corpus/fields.hpp>
#include <reel/speech/corpus/readers.hpp>
#include <set>

namespace reel::speech {
namespace {

namespace fs = std::filesystem;

bool is_manifest(const fs::path& path) {
  const std::string extension = ascii_lower(path.extension().string());
  if (extension == ".gz") return is_manifest(path.stem());
  return extension == ".jsonl" || extension == ".json" || extension == ".csv" ||
         extension == ".tsv";
}

bool is_transcript_list(const fs::path& path) { return path.string().ends_with(".trans.txt"); }

// In order, without hidden ones such as macOS leaves. Links are followed, but to no folder twice,
// and not to one above.
void list_files(const fs::path& folder, int depth, bool (*is_wanted)(const fs::path&),
                std::vector<fs::path>& found, std::set<fs::path>& seen) {
  std::error_code problem;
  std::vector<fs::directory_entry> entries(fs::directory_iterator(folder, problem), {});
  if (problem) fail(folder, ": cannot read: ", problem.message());
  std::ranges::sort(entries);
  for (const fs::directory_entry& entry : entries) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;
    if (entry.is_directory(problem)) {
      if (depth > 0 && seen.insert(fs::canonical(entry, problem)).second)
        list_files(entry, depth - 1, is_wanted, found, seen);
    } else if (is_wanted(entry)) {
      found.push_back(entry);
    }
  }
}

bool is_list(const fs::path& path) {
  return (is_manifest(path) && !supervisions_of(path)) || is_transcript_list(path) ||
         path.filename() == "wav.scp";
}

std::vector<fs::path> list_files(const fs::path& folder, int depth,
                                 bool (*is_wanted)(const fs::path&) = is_list) {
  std::vector<fs::path> found;
  std::set<fs::path> seen;
  std::error_code ignored;
  for (fs::path at = fs::canonical(folder, ignored); seen.insert(at).second;) at = at.parent_path();
  list_files(folder, depth, is_wanted, found, seen);
  return found;
}

Corpus read_folder(const fs::path& folder, const CorpusOptions& options) {
  if (is_file(folder / "wav.scp")) return read_kaldi(folder, options);
  std::vector<fs::path> found = list_files(folder, 0);
  const auto is_metadata = [](const fs::path& path) {
    return ascii_lower(path.stem().string()) == "metadata";
  };
  if (std::ranges::count_if(found, is_metadata) == 1)
    return read_corpus(*std::ranges::find_if(found, is_metadata), options);
  const std::vector<fs::path> deeper = list_files(folder, 5);
  Corpus corpus;
  for (const fs::path& path : deeper) {
    if (is_transcript_list(path))
      std::ranges::move(read_librispeech(path, options), std::back_inserter(corpus));
  }
  if (!corpus.empty()) return corpus;
  if (found.empty()) found = deeper;
  if (found.size() == 1) return read_corpus(found[0], options);
  if (found.empty())
    fail(folder, ": there is no corpus in it: no manifest, metadata.csv, wav.scp or *.trans.txt");
  std::string names;
  for (size_t i = 0; i < std::min<size_t>(found.size(), 12); ++i)
    names += (i > 0 ? ", " : "") + found[i].lexically_relative(folder).string();
  fail(folder, ": it has ", found.size(), " lists (", names, "); name the one to use");
}

bool is_kaldi_list(const fs::path& path) {
  const std::string name = path.filename();
  return (name == "wav.scp" || name == "text" || name == "segments") &&
         is_file(path.parent_path() / "wav.scp");
}

Corpus read_manifest(const fs::path& path, std::string_view text, const CorpusOptions& options) {
  if (!looks_like_json(text)) return read_table(path, text, options);
  return looks_like_lhotse(text) ? read_lhotse(path, text, options)
                                 : read_json_manifest(path, text, options);
}

Corpus read_listing(const fs::path& path, const CorpusOptions& options) {
  if (is_kaldi_list(path))
    return read_kaldi(path.has_parent_path() ? path.parent_path() : ".", options);
  if (is_transcript_list(path)) return read_librispeech(path, options);
  return read_manifest(path, read_text(path, options.encoding), options);
}

// As "utt_01" or "id1<TAB>", but not "1984" or "2nd".
bool begins_with_id(const Line& line) {
  const std::string_view key = split_key(line.text).first;
  const auto is_ascii = [](char c) { return c > 0; };
  return key.find_first_of("0123456789") != key.npos && std::ranges::all_of(key, is_ascii) &&
         ((key.size() > 4 && !as_time(key)) || line.text.find('\t') == key.size());
}

}  // namespace

Corpus read_corpus(const fs::path& path, const CorpusOptions& options) {
  std::error_code problem;
  Corpus corpus =
      fs::is_directory(path, problem) ? read_folder(path, options) : read_listing(path, options);
  if (corpus.empty()) fail(path, ": it lists no utterances");
  return corpus;
}

std::vector<AudioSource> find_recordings(const fs::path& path, const CorpusOptions& options) {
  std::vector<AudioSource> found;
  const std::string extension = ascii_lower(path.extension().string());
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    const auto is_audio = [](const fs::path& file) { return has_audio_extension(file.string()); };
    for (const fs::path& file : list_files(path, 64, is_audio)) found.push_back({file});
  } else if (is_file(path) && (is_list(path) || is_kaldi_list(path))) {
    for (Utterance& utterance : read_corpus(path, {options.text_column, options.encoding, false}))
      found.push_back(std::move(utterance.audio));
  } else if (extension == ".txt" || extension == ".lst" || extension == ".list" ||
             extension == ".m3u") {
    const AudioFinder finder(path.parent_path());
    const std::string text = read_text(path, options.encoding);
    for (auto [number, name] : lines_of(text)) {
      if (name.size() > 2 && name.starts_with('"') && name.ends_with('"'))
        name = name.substr(1, name.size() - 2);
      if (!name.starts_with('#') || finder.find(name)) found.push_back({finder(name)});
    }
  } else {
    found.push_back({path});
  }
  if (found.empty()) fail(path, ": it has no recordings");
  return found;
}

std::string read_plain_text(const fs::path& path, const CorpusOptions& options) {
  return read_text(path, options.encoding);
}

std::vector<std::string> read_sentences(const fs::path& path, const CorpusOptions& options) {
  std::vector<std::string> sentences;
  std::error_code problem;
  const bool is_corpus = fs::is_directory(path, problem) || is_manifest(path) ||
                         is_transcript_list(path) || is_kaldi_list(path);
  const std::string text = is_corpus ? "" : read_text(path, options.encoding);
  if (is_corpus || looks_like_json(text) || looks_like_table(path, text, options)) {
    for (Utterance& utterance :
         is_corpus ? read_corpus(path, options) : read_manifest(path, text, options))
      sentences.push_back(std::move(utterance.text));
    return sentences;
  }
  const bool is_kaldi_text = path.filename() == "text" && is_file(path.parent_path() / "utt2spk");
  const std::vector<Line> lines = lines_of(text);
  if (!is_kaldi_text && lines.size() > 1 && std::ranges::all_of(lines, begins_with_id))
    fail(path, ": each line begins with an id, such as ",
         std::string(split_key(lines[0].text).first.substr(0, 40)),
         ", which is not a word; give the corpus's folder, or the sentences alone");
  for (const Line& line : lines) {
    std::string_view words = is_kaldi_text ? split_key(line.text).second : line.text;
    if (words.starts_with("<s>")) words.remove_prefix(3);
    // Sphinx has the utterance's name after the end.
    sentences.emplace_back(words.substr(0, words.find("</s>")));
  }
  return sentences;
}

}  // namespace reel::speech
