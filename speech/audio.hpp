// Reads the audio of a file or a pipe, by what it holds and not by its name. docs/audio.md has the
// formats. Errors begin with the path.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <reel/export.hpp>
#include <string>
#include <vector>

namespace reel::speech {

/// A file, or a stretch of it. Times are in seconds.
struct AudioSource {
  std::filesystem::path path;
  double offset = 0;
  std::optional<double> duration{};  // clipped to the end of the file
  std::optional<int> channel{};      // from 0; by default the mean of all, unless it cancels
  std::string name{};                // of the recording, if its list gives one
};

/// One channel at a chosen rate, a piece at a time. A stretch has the samples of a whole read.
class REEL_API AudioReader {
 public:
  /// A rate of 0 is the file's own.
  explicit AudioReader(const AudioSource& source, int sample_rate = 0);
  AudioReader(AudioReader&&) noexcept;
  ~AudioReader();

  /// Adds up to `count` samples to `samples`, and fewer only at the end. Throws if the source is
  /// damaged, has no samples, or has samples that are not finite.
  void append(std::vector<float>& samples, int64_t count = INT64_MAX);

  int file_rate() const;
  int file_channels() const;
  /// Of the source. If `decode`, it is read to its end, which finds any damage.
  double seconds(bool decode = false);
  /// What is wrong with it, though it can be read; empty if nothing. It is complete once all has
  /// been read.
  const std::string& warning() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// One channel of a stream that is still being written, such as a microphone's. It keeps nothing
/// that it has given, and waits for no more than it is asked for.
class REEL_API LiveAudio {
 public:
  /// From an open file descriptor, in any format that needs no seeking. With a `raw_rate`, it has
  /// no header, and holds 16-bit little-endian samples of one channel.
  LiveAudio(int descriptor, int sample_rate, int raw_rate = 0);
  ~LiveAudio();

  /// As `AudioReader::append`.
  void append(std::vector<float>& samples, int64_t count);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// All of it. What `AudioReader::warning` has is logged.
REEL_API std::vector<float> read_audio(const AudioSource& source, int sample_rate);

}  // namespace reel::speech
