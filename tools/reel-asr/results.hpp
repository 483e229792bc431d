// Where the results of transcribe and align go.
#pragma once

#include <functional>
#include <map>
#include <reel/speech/transcriber.hpp>
#include <reel/speech/word_formats.hpp>
#include <tuple>

namespace asr {

/// Prints each result when it is done, or writes a file for each recording when its last utterance
/// is. One that fails is named, and the rest go on.
class Results {
 public:
  using Words = std::vector<reel::speech::Word>;

  /// With no `folder` it prints. `sources` are those that will be added, in any order.
  Results(std::string format, std::filesystem::path folder,
          const std::vector<reel::speech::AudioSource>& sources);

  /// Runs `work`. If it fails, says so after `origin`.
  void attempt(const std::string& origin, const std::function<void()>& work);
  /// Takes what `find` gives for one of the sources.
  void add(const std::string& origin, const reel::speech::AudioSource& audio,
           const std::function<reel::speech::Transcription()>& find);

  /// Whether a recording's words make one document, as subtitles do, and not lines that stand
  /// alone.
  bool are_documents() const { return format_ >= reel::speech::WordFormat::srt; }
  /// 1 if any has failed.
  int status() const { return status_; }

 private:
  struct Recording {
    reel::speech::AudioSource audio;  // with a name that no other file has
    int awaited = 0;
    std::optional<Words> words{};  // until all its utterances are done
    std::string language{};
  };

  Recording& recording_of(const reel::speech::AudioSource& audio);
  void write(const Recording& recording, Words words) const;

  std::string format_name_;
  reel::speech::WordFormat format_;
  std::filesystem::path folder_;
  bool several_;
  std::map<std::tuple<std::filesystem::path, std::string, std::optional<int>>, Recording>
      recordings_;
  int status_ = 0;
};

}  // namespace asr
