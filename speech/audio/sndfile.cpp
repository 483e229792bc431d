#include <sndfile.h>

#include <mutex>
#include <reel/core/error.hpp>
#include <reel/speech/audio/decoder.hpp>
#include <vector>

namespace reel::speech {
namespace {

class Sndfile final : public AudioDecoder {
 public:
  explicit Sndfile(const std::filesystem::path& path) {
    // libsndfile keeps the reason for a failed open in one variable for all threads.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    SF_INFO info{};
    file_.reset(sf_open(path == "-" ? "./-" : path.c_str(), SFM_READ, &info));
    if (!file_) fail("cannot read it as audio: ", sf_strerror(nullptr));
    rate = info.samplerate;
    channels = info.channels;
    // A FLAC that was written to a pipe has no length, and gets the largest number.
    if (info.frames != SF_COUNT_MAX && info.seekable != 0) frames = info.frames;
  }

  int64_t read(float* samples, int64_t count) override {
    if (position_ == frames) return 0;  // what follows, such as a tag, would look like damage
    const int64_t got = sf_readf_float(file_.get(), samples,
                                       std::min(count, frames.value_or(INT64_MAX) - position_));
    position_ += got;
    if (sf_error(file_.get()) != SF_ERR_NO_ERROR && position_ != frames)
      fail("it is damaged: ", sf_strerror(file_.get()));
    if (got == 0 && position_ < frames.value_or(0) - rate / 10)
      warning = cut_short(frames.value_or(0), position_);
    return got;
  }

  bool seek(int64_t frame) override {
    if (frames) return (position_ = sf_seek(file_.get(), frame, SEEK_SET)) == frame;
    constexpr int64_t most = 4096;
    std::vector<float> skipped(most * channels);
    while (position_ < frame) {
      if (read(skipped.data(), std::min(most, frame - position_)) == 0) return false;
    }
    return true;
  }

 private:
  std::unique_ptr<SNDFILE, decltype(&sf_close)> file_{nullptr, sf_close};
  int64_t position_ = 0;
};

}  // namespace

std::unique_ptr<AudioDecoder> open_with_sndfile(const std::filesystem::path& path) {
  return std::make_unique<Sndfile>(path);
}

}  // namespace reel::speech
