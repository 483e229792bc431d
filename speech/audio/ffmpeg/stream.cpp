// Audio from a pipe. FFmpeg's WAV reader looks at the first 64 KiB before it gives a sample, and
// stops at the length in the header, which a recorder can only guess. So plain WAV is read as raw
// samples.
#include <unistd.h>

#include <cstring>
#include <reel/speech/audio/codec.hpp>
#include <reel/speech/audio/ffmpeg/libav.hpp>

namespace reel::speech::ffmpeg {
namespace {

struct Raw {
  std::string format;  // the demuxer's name; empty if the stream is not raw
  int64_t rate = 0, channels = 1;
};

class Stream final : public LiveCodec {
 public:
  Stream(int descriptor, int raw_rate)
      : descriptor_(descriptor), io_(make_io(this, read_bytes, nullptr)) {
    const Raw raw = raw_rate > 0 ? Raw{"s16le", raw_rate} : read_wav_header();
    AVFormatContext* container = make_container(*io_);
    AVDictionary* options = nullptr;
    if (!raw.format.empty()) {
      av_dict_set(&options, "format_whitelist", raw.format.c_str(), 0);
      av_dict_set_int(&options, "sample_rate", raw.rate, 0);
      av_dict_set(&options, "ch_layout", message(raw.channels, " channels").c_str(), 0);
    }
    const int status =
        avformat_open_input(&container, "", av_find_input_format(raw.format.c_str()), &options);
    av_dict_free(&options);
    container_.reset(container);
    if (status < 0) fail_reading();
  }

  Section read(std::vector<float>& samples) override {
    const auto take = [&](const AVFrame& frame) {
      append(frame, frame.ch_layout.nb_channels, samples);
    };
    for (Decoded decoded; !has_ended_; samples.clear()) {
      has_ended_ = !read_packet();
      if (!codec_) fail_reading();
      decoded = codec_->decode(has_ended_ ? nullptr : packet_.get(), take);
      has_heard_ = has_heard_ || decoded.frames > 0;
      if (decoded.frames > 0)
        return {decoded.rate, decoded.channels, 0, std::ssize(samples) / decoded.channels};
    }
    if (failure_ != 0 || !has_heard_) fail_reading();
    return {};
  }

 private:
  static int read_bytes(void* self, uint8_t* bytes, int count) {
    Stream& stream = *static_cast<Stream*>(self);
    int64_t got = static_cast<int64_t>(stream.seen_.copy(reinterpret_cast<char*>(bytes), count));
    stream.seen_.erase(0, got);
    if (got == 0) got = TEMP_FAILURE_RETRY(::read(stream.descriptor_, bytes, count));
    if (got < 0) stream.failure_ = errno;
    return got > 0 ? static_cast<int>(got) : AVERROR_EOF;
  }

  [[noreturn]] void fail_reading() const {
    if (failure_ != 0) fail("cannot read: ", std::strerror(failure_));
    fail(
        "it has no audio in a format that can be streamed, such as WAV, FLAC, Ogg or MP3; for "
        "samples "
        "without a header, give their rate with --raw");
  }

  // A little-endian number of the stream's first MiB, which is kept in `seen_`; 0 past its end.
  int64_t number_at(int64_t place, int bytes) {
    for (char byte = 0; std::ssize(seen_) < place + bytes; seen_ += byte) {
      if (place > 1 << 20 || TEMP_FAILURE_RETRY(::read(descriptor_, &byte, 1)) != 1) return 0;
    }
    int64_t value = 0;
    std::memcpy(&value, &seen_[place], bytes);
    return value;
  }
  bool has_at(int64_t place, const char* name) {
    return number_at(place, 4) != 0 && seen_.compare(place, 4, name) == 0;
  }

  Raw read_wav_header() {
    if ((!has_at(0, "RIFF") && !has_at(0, "RF64")) || !has_at(8, "WAVE")) return {};
    Raw raw;
    int64_t at = 12;
    for (; !has_at(at, "data"); at += 8 + (number_at(at + 4, 4) + 1) / 2 * 2) {
      if (number_at(at, 4) == 0) return {};
      if (!has_at(at, "fmt ")) continue;
      const int64_t tag = number_at(at + (number_at(at + 8, 2) == 0xFFFE ? 32 : 8), 2);
      const int64_t bits = number_at(at + 22, 2);
      raw = {message(tag == 1 ? "s" : "f", bits, "le"), number_at(at + 12, 4),
             number_at(at + 10, 2)};
      if ((tag != 1 && tag != 3) || av_find_input_format(raw.format.c_str()) == nullptr) return {};
    }
    number_at(at + 4, 4);
    if (!raw.format.empty()) seen_.clear();
    return raw;
  }

  // Of the first stream of audio that sends one.
  bool read_packet() {
    for (int failures = 0; failures < 1000;) {
      av_packet_unref(packet_.get());
      const int status = av_read_frame(container_.get(), packet_.get());
      if (status == AVERROR_EOF) break;
      failures += status < 0 ? 1 : 0;
      const AVStream* from = status < 0 ? nullptr : container_->streams[packet_->stream_index];
      if (from == nullptr || from->codecpar->codec_type != AVMEDIA_TYPE_AUDIO || packet_->size == 0)
        continue;
      if (!codec_) codec_ = std::make_unique<PacketDecoder>(*(stream_ = from));
      if (from == stream_) return true;
    }
    return false;
  }

  int descriptor_, failure_ = 0;
  std::string seen_;  // bytes that FFmpeg has yet to get
  Owned<AVIOContext> io_;
  Owned<AVFormatContext> container_;
  Owned<AVPacket> packet_{av_packet_alloc()};
  const AVStream* stream_ = nullptr;
  std::unique_ptr<PacketDecoder> codec_;
  bool has_heard_ = false, has_ended_ = false;
};

}  // namespace
}  // namespace reel::speech::ffmpeg

extern "C" reel::speech::LiveCodec* reel_open_stream(int descriptor, int raw_rate) {
  return new reel::speech::ffmpeg::Stream(descriptor, raw_rate);
}
