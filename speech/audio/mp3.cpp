// MP3 by libmpg123 itself. libsndfile stops at the length that it guesses from the first frame,
// which for a variable rate without a Xing header can be a fraction of the file.
#include <mpg123.h>

#include <reel/core/error.hpp>
#include <reel/speech/audio/decoder.hpp>

namespace reel::speech {
namespace {

class Mp3 final : public AudioDecoder {
 public:
  Mp3(const std::filesystem::path& path, bool states_length) {
    if (!handle_) fail("cannot start the MP3 decoder");
    mpg123_param(get(), MPG123_ADD_FLAGS, MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_GAPLESS, 0);
    mpg123_param(get(), MPG123_PREFRAMES, 32,
                 0);  // a frame may keep its bits in many small ones before it
    long found_rate = 0;
    int encoding = 0;
    if (mpg123_open(get(), path.c_str()) != MPG123_OK ||
        mpg123_getformat(get(), &found_rate, &channels, &encoding) != MPG123_OK)
      fail("cannot read it as audio: it has no MP3 frames");
    rate = static_cast<int>(found_rate);
    // Joined files may change their format on the way; they are converted to the first.
    mpg123_format_none(get());
    mpg123_format(get(), rate, channels, MPG123_ENC_FLOAT_32);
    const int64_t promised = states_length ? mpg123_length(get()) : 0;
    if (mpg123_scan(get()) == MPG123_OK && mpg123_length(get()) >= 0) frames = mpg123_length(get());
    if (frames && *frames < promised - rate / 5) warning = cut_short(promised, *frames);
  }

  int64_t read(float* samples, int64_t count) override {
    const size_t frame_bytes = channels * sizeof(float);
    size_t made = 0;
    int status = MPG123_NEW_FORMAT;
    while (status == MPG123_NEW_FORMAT && made == 0)
      status = mpg123_read(get(), samples, count * frame_bytes, &made);
    if (status == MPG123_ERR && made == 0) {
      if (!has_read_) fail("it is damaged: ", mpg123_strerror(get()));
      warning = message("it is damaged, and was read up to there: ", mpg123_strerror(get()));
    }
    has_read_ = true;
    return static_cast<int64_t>(made / frame_bytes);
  }

  bool seek(int64_t frame) override { return mpg123_seek(get(), frame, SEEK_SET) == frame; }

 private:
  mpg123_handle* get() const { return handle_.get(); }

  std::unique_ptr<mpg123_handle, decltype(&mpg123_delete)> handle_{mpg123_new(nullptr, nullptr),
                                                                   mpg123_delete};
  bool has_read_ = false;
};

}  // namespace

std::unique_ptr<AudioDecoder> open_mp3(const std::filesystem::path& path, bool states_length) {
  return std::make_unique<Mp3>(path, states_length);
}

}  // namespace reel::speech
