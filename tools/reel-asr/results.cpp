#include "results.hpp"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <iostream>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/core/printable.hpp>
#include <utility>

#include "terminal.hpp"

namespace asr {

using namespace reel;
using namespace reel::speech;
namespace fs = std::filesystem;

namespace {

// The stem is cut between characters if the name would be too long.
fs::path path_in(const fs::path& folder, std::string stem, const std::string& ending) {
  const int64_t limit = pathconf(folder.c_str(), _PC_NAME_MAX);
  size_t size =
      std::min(stem.size(), (limit > 0 && limit < NAME_MAX ? limit : NAME_MAX) - ending.size());
  while (size > 0 && (stem[size] & 0xC0) == 0x80) --size;
  std::ranges::replace(stem, '\0', '_');
  return folder / (stem.substr(0, size) + ending);
}

}  // namespace

Results::Results(std::string format, fs::path folder, const std::vector<AudioSource>& sources)
    : format_name_(std::move(format)),
      format_(parse_word_format(format_name_)),
      folder_(std::move(folder)),
      several_(sources.size() > 1) {
  if (!folder_.empty()) make_folder(folder_);
  if (!folder_.empty() && access(folder_.c_str(), W_OK) != 0)
    fail(folder_, ": cannot write in the folder");
  std::map<std::string, fs::path> paths;  // by name
  for (const AudioSource& audio : sources) {
    Recording& recording = recording_of(audio);
    if (recording.awaited++ > 0) continue;
    const std::string stem = audio.name.empty() ? audio.path.stem().string() : audio.name;
    std::string name = stem;
    for (int copy = 2; paths.emplace(name, audio.path).first->second != audio.path; ++copy)
      name = message(stem, "-", copy);
    recording.audio = {.path = audio.path, .channel = audio.channel, .name = name};
  }
  if (folder_.empty() && are_documents() && recordings_.size() > 1)
    logging::warn("each recording's times start at 0; --out FOLDER gives each its own file");
}

Results::Recording& Results::recording_of(const AudioSource& audio) {
  return recordings_[{audio.path, audio.name, audio.channel}];
}

void Results::attempt(const std::string& origin, const std::function<void()>& work) {
  const auto report = [&](const std::exception& error) {
    const std::string reason = reason_of(error);
    std::cerr << error_line(reason.starts_with(origin + ": ") ? reason
                                                              : message(origin, ": ", reason))
              << '\n';
    status_ = 1;
  };
  try {
    work();
  } catch (const Error& error) {
    report(error);
  } catch (const std::bad_alloc& error) {
    report(error);
  }
}

void Results::add(const std::string& origin, const AudioSource& audio,
                  const std::function<Transcription()>& find) {
  Recording& recording = recording_of(audio);
  attempt(origin, [&] {
    const auto [text, words, language] = find();
    recording.language = language;
    if (words.empty()) logging::warn(origin, ": it has no words");
    if (folder_.empty() && !are_documents()) {
      if (several_ && format_ == WordFormat::text)
        print("# " + printable(audio.path.string()) + "\n");
      return print(format_words(recording.audio, words, format_, language));
    }
    Words& all = recording.words ? *recording.words : recording.words.emplace();
    all.insert(all.end(), words.begin(), words.end());
  });
  if (--recording.awaited == 0 && recording.words)
    attempt(audio.path,
            [&] { write(recording, std::exchange(recording.words, {}).value_or(Words())); });
}

void Results::write(const Recording& recording, Words words) const {
  std::ranges::stable_sort(words, {}, &Word::start);
  AudioSource audio = recording.audio;
  if (std::error_code ignored;
      format_ == WordFormat::textgrid && fs::is_regular_file(audio.path, ignored))
    audio.duration = AudioReader(audio).seconds();
  const std::string text = format_words(audio, words, format_, recording.language);
  if (folder_.empty()) return print(text);
  const std::string stem = fs::path(recording.audio.name).filename();
  const std::string extension = format_ == WordFormat::text
                                    ? "txt"
                                    : (format_ == WordFormat::textgrid ? "TextGrid" : format_name_);
  for (int copy = 1;; ++copy) {
    const std::string ending = message(copy > 1 ? message("-", copy) : "", ".", extension);
    if (write_new_file(path_in(folder_, stem, ending), text)) return;
  }
}

}  // namespace asr
