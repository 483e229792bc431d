// The libraries that decode audio files. Not a public header.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace reel::speech {

class AudioDecoder {
 public:
  AudioDecoder() = default;
  AudioDecoder(const AudioDecoder&) = delete;
  AudioDecoder& operator=(const AudioDecoder&) = delete;
  virtual ~AudioDecoder() = default;

  /// Interleaved. Returns how many frames, which is 0 only at the end.
  virtual int64_t read(float* samples, int64_t count) = 0;
  /// From the start, once. False if the file ends before it.
  virtual bool seek(int64_t frame) = 0;

  int rate = 0, channels = 0;
  std::optional<int64_t> frames;  // if it can be known without decoding
  std::string warning;
};

/// Chooses by the first bytes. For a format that we lack, the error has a command that converts it.
std::unique_ptr<AudioDecoder> open_audio(const std::filesystem::path& path);

/// The warning for it.
std::string cut_short(int64_t promised, int64_t found);

std::unique_ptr<AudioDecoder> open_mp3(const std::filesystem::path& path, bool states_length);
std::unique_ptr<AudioDecoder> open_with_sndfile(const std::filesystem::path& path);

}  // namespace reel::speech
