// The libraries that decode audio files.
#pragma once

#include <reel/speech/audio/file.hpp>
#include <vector>

namespace reel::speech {

/// Frames of one rate and number of channels. Most files have one section.
struct Section {
  int rate = 0, channels = 0;
  int64_t start = 0, frames = 0;
};

class Codec {
 public:
  Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  virtual ~Codec() = default;

  /// Interleaved frames of one section, whose values do not depend on what was read before.
  virtual void read(int64_t first, int64_t count, float* samples) = 0;

  std::vector<Section> sections;
  std::string warning;
};

/// The same for a stream, which is read once and in order.
class LiveCodec {
 public:
  LiveCodec() = default;
  LiveCodec(const LiveCodec&) = delete;
  LiveCodec& operator=(const LiveCodec&) = delete;
  virtual ~LiveCodec() = default;

  /// Adds the next frames, interleaved, and describes them. At the end there are none.
  virtual Section read(std::vector<float>& samples) = 0;
};

/// Throws unless Reel can resample from that rate, and to it.
void check_rate(int rate);
/// One of the entries of libreel_ffmpeg.so. Throws if that does not load.
void* ffmpeg_entry(const char* name);

/// For uncompressed audio and FLAC. Null for a file that libsndfile does not read, or not exactly.
std::unique_ptr<Codec> open_with_sndfile(AudioFile& file);

}  // namespace reel::speech

// The entries of libreel_ffmpeg.so. The caller owns the result.
extern "C" REEL_API reel::speech::Codec* reel_open_ffmpeg(reel::speech::AudioFile& file);
extern "C" REEL_API reel::speech::LiveCodec* reel_open_stream(int descriptor, int raw_rate);
