// FFmpeg's demuxers and decoders, as objects.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
}

#include <cmath>
#include <deque>
#include <functional>
#include <reel/speech/audio/file.hpp>

namespace reel::speech::ffmpeg {

struct Free {
  void operator()(AVCodecContext* context) const { avcodec_free_context(&context); }
  void operator()(AVCodecParserContext* parser) const { av_parser_close(parser); }
  void operator()(AVFormatContext* context) const { avformat_close_input(&context); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(AVIOContext* io) const {
    av_freep(static_cast<void*>(&io->buffer));
    avio_context_free(&io);
  }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

inline double seconds_of(int64_t time, const AVStream& stream) {
  return static_cast<double>(time) * av_q2d(stream.time_base);
}

Owned<AVIOContext> make_io(void* source, int (*read)(void*, uint8_t*, int),
                           int64_t (*seek)(void*, int64_t, int));
/// For `avformat_open_input`, which takes it over. It can open nothing but `io`.
AVFormatContext* make_container(AVIOContext& io);
/// Adds the frame's samples, interleaved.
void append(const AVFrame& frame, int channels, std::vector<float>& out);

/// The bytes of one of the files that were joined, or else of the whole file.
struct Part {
  int64_t begin = 0, end = INT64_MAX;
  const AVInputFormat* format = nullptr;  // by default it is told from the bytes
};

/// What another demuxer needs to find a packet again.
struct Bookmark {
  int64_t number = 0;
  int64_t position = 0, pts = 0;
  uint64_t hash = 0;
  int64_t seek_position = -1, seek_time = 0;  // a little before it; -1 if the demuxer has no index
};

/// The packets of a part's main audio stream, numbered from 0. It can open nothing else.
class Demuxer {
 public:
  Demuxer(AudioFile& file, const Part& part);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  /// Null past the end. It reads on to that packet, and can go back only to recent ones.
  const AVPacket* packet(int64_t number);
  /// Of a packet that `packet` can give.
  Bookmark bookmark(int64_t number);
  /// Makes the marked packet one that `packet` can give.
  void go_to(const Bookmark& mark);

  const AVFormatContext& container() const { return *container_; }
  const AVStream& stream() const { return *stream_; }
  bool is(std::string_view format) const { return container_->iformat->name == format; }
  /// Frames without a container, which have no timestamps of their own.
  bool is_bare() const { return is("mp3") || is("aac"); }
  std::string bytes_at(int64_t position, int64_t count) const {
    return bytes_.file->at(bytes_.begin + position, count);
  }
  /// In seconds; infinite if no picture has come yet.
  double picture_start() const { return picture_start_; }
  /// Whether the packets have ended in an error, and not with the file.
  bool has_failed() const { return status_ < 0 && status_ != AVERROR_EOF; }

 private:
  void open();
  bool read();
  bool seek(const Bookmark& mark);

  ByteStream bytes_;
  const AVInputFormat* format_;
  Owned<AVIOContext> io_;
  Owned<AVFormatContext> container_;
  AVStream* stream_ = nullptr;
  std::deque<Owned<AVPacket>> recent_;
  int64_t count_ = 0;  // the number of the packet after them
  int status_ = 0;
  double picture_start_ = INFINITY;
};

/// For that stream, and not yet opened.
Owned<AVCodecContext> codec_context(const AVStream& stream);

/// What came of a packet. The rate and channels are 0 if no frames did.
struct Decoded {
  int64_t frames = 0;
  int rate = 0, channels = 0;
  bool has_failed = false;
};

class PacketDecoder {
 public:
  explicit PacketDecoder(const AVStream& stream);

  /// A null packet ends the stream, and gives what was held back.
  Decoded decode(const AVPacket* packet, const std::function<void(const AVFrame&)>& take = {});
  AVCodecContext* context() const { return context_.get(); }

 private:
  Owned<AVCodecContext> context_;
  Owned<AVFrame> frame_;
};

}  // namespace reel::speech::ffmpeg
