#include <fcntl.h>
#include <sndfile.h>
#include <soxr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <memory>
#include <mutex>
#include <numeric>
#include <reel/core/log.hpp>
#include <reel/speech/audio.hpp>

namespace reel::speech {
namespace {

void check_rate(int rate) {
  if (rate < 1000 || rate > 768000) fail("the sample rate is ", rate, " Hz, not 1000 to 768000");
}

class AudioFile {
 public:
  explicit AudioFile(const std::filesystem::path& path) {
    std::error_code problem;
    if (std::filesystem::is_directory(path, problem)) fail("it is a folder");
    if (access(path.c_str(), R_OK) != 0) fail("cannot read: ", std::strerror(errno));
    // libsndfile keeps the reason for a failed open in one variable for all threads.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    file_.reset(sf_open(path.c_str(), SFM_READ, &info_));
    if (!file_) fail("cannot read it as audio: ", sf_strerror(nullptr));
    check_rate(info_.samplerate);
  }

  int rate() const { return info_.samplerate; }

  void seek(double seconds) {
    const int64_t frame = frames_in(seconds);
    if (frame > 0 && (frame >= info_.frames || sf_seek(file_.get(), frame, SEEK_SET) < 0)) {
      fail("the offset, ", seconds, " s, is past its end");
    }
  }

  // In blocks, since a header's count of frames may be wrong.
  std::vector<float> read_mono(double seconds) {
    constexpr int64_t block_frames = 4096;
    const int channels = info_.channels;
    std::vector<float> block(block_frames * channels);
    std::vector<float> samples;
    for (int64_t left = frames_in(seconds); left > 0;) {
      const int64_t got = sf_readf_float(file_.get(), block.data(), std::min(left, block_frames));
      if (sf_error(file_.get()) != SF_ERR_NO_ERROR)
        fail("it is damaged: ", sf_strerror(file_.get()));
      if (got == 0) break;
      for (const float* frame = block.data(); frame < block.data() + got * channels;
           frame += channels) {
        samples.push_back(std::accumulate(frame, frame + channels, 0.F) /
                          static_cast<float>(channels));
      }
      left -= got;
    }
    return samples;
  }

 private:
  struct Close {
    void operator()(SNDFILE* file) const { sf_close(file); }
  };

  int64_t frames_in(double seconds) const { return std::llround(std::min(seconds * rate(), 1e18)); }

  SF_INFO info_{};
  std::unique_ptr<SNDFILE, Close> file_;
};

std::vector<float> resample(const std::vector<float>& samples, int from, int to) {
  std::vector<float> result(samples.size() * to / from + 1);
  size_t made = 0;
  const soxr_error_t error =
      soxr_oneshot(from, to, 1, samples.data(), samples.size(), nullptr, result.data(),
                   result.size(), &made, nullptr, nullptr, nullptr);
  if (error != nullptr) fail("cannot resample from ", from, " to ", to, " Hz: ", error);
  result.resize(made);
  return result;
}

}  // namespace

std::vector<float> read_audio(const AudioSource& source, int sample_rate) {
  return naming_errors(source.path, [&] {
    check_rate(sample_rate);
    const double duration = source.duration.value_or(INFINITY);
    if (!(source.offset >= 0 && duration >= 0)) fail("the offset and duration must be 0 or more");
    AudioFile file(source.path);
    file.seek(source.offset);
    std::vector<float> samples = file.read_mono(duration);
    if (samples.empty()) fail("it has no samples");
    // Durations are often rounded, so only a clear shortfall is worth a word.
    const double found = static_cast<double>(samples.size()) / file.rate();
    if (source.duration && found < 0.9 * duration - 0.5) {
      logging::warn(source.path, ": ", duration, " s are listed, but only ", found, " s are there");
    }
    if (!std::ranges::all_of(samples, [](float x) { return std::isfinite(x); })) {
      fail("it has samples that are not finite");
    }
    return file.rate() == sample_rate ? samples : resample(samples, file.rate(), sample_rate);
  });
}

int sample_rate_of(const std::filesystem::path& path) {
  return naming_errors(path, [&] { return AudioFile(path).rate(); });
}

}  // namespace reel::speech
