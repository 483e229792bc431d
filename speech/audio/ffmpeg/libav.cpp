#include <array>
#include <reel/core/files.hpp>
#include <reel/speech/audio/ffmpeg/libav.hpp>
#include <span>

namespace reel::speech::ffmpeg {
namespace {

// Those that hold their own audio. The rest have playlists, scripts and network sessions among
// them.
constexpr const char* allowed_formats =
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dts,dv,eac3,flac,flv,gsm,ilbc,loas,matroska,mov,mp3,"
    "mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,truehd,tta,voc,w64,wav,wtv,"
    "wv";

constexpr int64_t recent_packets = 512;

// So that no picture is decoded while the streams are examined.
const std::string& audio_decoders() {
  static const std::string names = [] {
    std::string list;
    void* state = nullptr;
    while (const AVCodec* codec = av_codec_iterate(&state)) {
      if (codec->type == AVMEDIA_TYPE_AUDIO) list += message(codec->name, ",");
    }
    return list;
  }();
  return names;
}

template <class T>
T* allocated(T* pointer) {
  if (pointer == nullptr) throw std::bad_alloc();
  return pointer;
}

void check(int status) {
  if (status >= 0) return;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> reason{};
  av_strerror(status, reason.data(), reason.size());
  fail("cannot read it as audio: ", reason.data());
}

int read_bytes(void* stream, uint8_t* bytes, int count) {
  const int64_t got = static_cast<ByteStream*>(stream)->read(bytes, count);
  return got > 0 ? static_cast<int>(got) : AVERROR_EOF;
}

int64_t seek_bytes(void* pointer, int64_t offset, int whence) {
  ByteStream& stream = *static_cast<ByteStream*>(pointer);
  return (whence & AVSEEK_SIZE) != 0 ? stream.size() : stream.seek(offset, whence & ~AVSEEK_FORCE);
}

// A cover picture does not count.
bool is_video(const AVStream& stream) {
  return stream.codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
         (stream.disposition & AV_DISPOSITION_ATTACHED_PIC) == 0;
}

bool is_picture(const AVStream& stream, const AVPacket& packet) {
  return is_video(stream) && packet.pts != AV_NOPTS_VALUE &&
         (packet.flags & AV_PKT_FLAG_DISCARD) == 0;
}

uint64_t hash_of(const AVPacket& packet) {
  return fnv1a({reinterpret_cast<const char*>(packet.data), static_cast<size_t>(packet.size)});
}

// A frame that has other channels than its block is damaged, and only has to fill its place.
template <class T>
void append_as(const AVFrame& frame, int channels, float zero, float full,
               std::vector<float>& out) {
  const bool is_planar = av_sample_fmt_is_planar(static_cast<AVSampleFormat>(frame.format)) != 0;
  const int64_t own = frame.ch_layout.nb_channels, stride = is_planar ? 1 : own;
  const int64_t before = std::ssize(out);
  out.resize(before + int64_t{frame.nb_samples} * channels);
  for (int c = 0; c < channels; ++c) {
    const T* from = reinterpret_cast<const T*>(frame.extended_data[is_planar ? c % own : 0]) +
                    (is_planar ? 0 : c % own);
    for (int64_t i = 0; i < frame.nb_samples; ++i)
      out[before + i * channels + c] = (static_cast<float>(from[i * stride]) - zero) / full;
  }
}

}  // namespace

void append(const AVFrame& frame, int channels, std::vector<float>& out) {
  switch (av_get_packed_sample_fmt(static_cast<AVSampleFormat>(frame.format))) {
    case AV_SAMPLE_FMT_U8:
      return append_as<uint8_t>(frame, channels, 128, 128, out);
    case AV_SAMPLE_FMT_S16:
      return append_as<int16_t>(frame, channels, 0, 0x1p15F, out);
    case AV_SAMPLE_FMT_S32:
      return append_as<int32_t>(frame, channels, 0, 0x1p31F, out);
    case AV_SAMPLE_FMT_S64:
      return append_as<int64_t>(frame, channels, 0, 0x1p63F, out);
    case AV_SAMPLE_FMT_FLT:
      return append_as<float>(frame, channels, 0, 1, out);
    case AV_SAMPLE_FMT_DBL:
      return append_as<double>(frame, channels, 0, 1, out);
    default:
      fail("its samples are of an unknown type");
  }
}

Owned<AVIOContext> make_io(void* source, int (*read)(void*, uint8_t*, int),
                           int64_t (*seek)(void*, int64_t, int)) {
  static std::once_flag once;
  std::call_once(once, av_log_set_level, AV_LOG_QUIET);
  constexpr int buffer_bytes = 32768;
  return Owned<AVIOContext>(
      allocated(avio_alloc_context(static_cast<uint8_t*>(allocated(av_malloc(buffer_bytes))),
                                   buffer_bytes, 0, source, read, nullptr, seek)));
}

AVFormatContext* make_container(AVIOContext& io) {
  AVFormatContext* container = allocated(avformat_alloc_context());
  container->pb = &io;
  container->format_whitelist = av_strdup(allowed_formats);
  container->codec_whitelist = av_strdup(audio_decoders().c_str());
  container->protocol_whitelist = av_strdup("none");
  return container;
}

Demuxer::Demuxer(AudioFile& file, const Part& part)
    : bytes_{&file, part.begin, part.end}, format_(part.format) {
  open();
}

void Demuxer::open() {
  container_.reset();
  recent_.clear();
  count_ = bytes_.position = status_ = 0;
  io_ = make_io(&bytes_, read_bytes, seek_bytes);
  // A score of 1 is what chance gives.
  const bool is_known =
      format_ != nullptr || av_probe_input_buffer2(io_.get(), &format_, "", nullptr, 0, 0) > 1;
  bytes_.file->check();
  if (!is_known) fail("cannot read it as audio: it is in no known format");

  AVFormatContext* container = make_container(*io_);
  container->max_analyze_duration = int64_t{60} * AV_TIME_BASE;  // audio may start late
  // ADTS comes in whole frames, and the parser would hide the bytes that lie between them.
  if (format_ == av_find_input_format("aac")) container->flags |= AVFMT_FLAG_NOPARSE;
  int status = avformat_open_input(&container, "", format_, nullptr);
  container_.reset(container);
  if (status >= 0) status = avformat_find_stream_info(container, nullptr);
  bytes_.file->check();
  if (status < 0)
    fail("cannot read it as audio: it looks like ",
         format_->long_name != nullptr ? format_->long_name : format_->name,
         ", but is damaged or unfinished, or has no audio of its own");

  const AVCodec* codec = nullptr;
  const int chosen = av_find_best_stream(container, AVMEDIA_TYPE_AUDIO, -1, -1, &codec, 0);
  if (chosen == AVERROR_STREAM_NOT_FOUND) fail("it has no audio");
  check(chosen);
  stream_ = container->streams[chosen];
  for (AVStream* each : std::span(container->streams, container->nb_streams)) {
    if (each != stream_) each->discard = AVDISCARD_ALL;
    if (is_video(*each) && each->start_time != AV_NOPTS_VALUE)
      picture_start_ = std::min(picture_start_, seconds_of(each->start_time, *each));
  }
  stream_->discard = AVDISCARD_DEFAULT;
}

bool Demuxer::read() {
  Owned<AVPacket> packet(allocated(av_packet_alloc()));
  // After damage, most demuxers go on if they are asked again.
  for (int failures = 0; status_ != AVERROR_EOF && failures < 1000; av_packet_unref(packet.get())) {
    status_ = av_read_frame(container_.get(), packet.get());
    bytes_.file->check();
    if (status_ == AVERROR(ENOMEM)) throw std::bad_alloc();
    if (status_ < 0) {
      ++failures;
      continue;
    }
    const AVStream& from = *container_->streams[packet->stream_index];
    if (is_picture(from, *packet))
      picture_start_ = std::min(picture_start_, seconds_of(packet->pts, from));
    if (&from != stream_ || packet->size == 0) continue;
    if (std::ssize(recent_) == recent_packets) recent_.pop_front();
    recent_.push_back(std::move(packet));
    ++count_;
    return true;
  }
  return false;
}

const AVPacket* Demuxer::packet(int64_t number) {
  while (number >= count_) {
    if (!read()) return nullptr;
  }
  return recent_.at(recent_.size() - (count_ - number)).get();
}

Bookmark Demuxer::bookmark(int64_t number) {
  const AVPacket& marked = *packet(number);
  Bookmark mark{number, marked.pos, marked.pts, hash_of(marked)};
  // The first packets after a seek may lack their times.
  mark.seek_time = av_sat_sub64(marked.pts, av_rescale_q(2, {1, 1}, stream_->time_base));
  if (const AVIndexEntry* entry =
          avformat_index_get_entry_from_timestamp(stream_, mark.seek_time, AVSEEK_FLAG_BACKWARD)) {
    mark.seek_position = entry->pos;
    mark.seek_time = entry->timestamp;
  }
  return mark;
}

// A seek is trusted only if it leads to the very packet. Without an index in the file it would read
// from the start, so the demuxer is given the entry that the first one has made.
bool Demuxer::seek(const Bookmark& mark) {
  const AVIndexEntry* known =
      avformat_index_get_entry_from_timestamp(stream_, mark.seek_time, AVSEEK_FLAG_BACKWARD);
  if (mark.seek_position >= 0 && (format_->flags & AVFMT_NO_BYTE_SEEK) == 0 &&
      (known == nullptr || known->timestamp != mark.seek_time))
    av_add_index_entry(stream_, mark.seek_position, mark.seek_time, 0, 0, AVINDEX_KEYFRAME);
  status_ = av_seek_frame(container_.get(), stream_->index, mark.seek_time, AVSEEK_FLAG_BACKWARD);
  if (status_ < 0) return false;
  while (read() && recent_.back()->pos <= mark.position) {
    const AVPacket& found = *recent_.back();
    if (found.pos != mark.position || found.pts != mark.pts || hash_of(found) != mark.hash)
      continue;
    recent_.erase(recent_.begin(), recent_.end() - 1);
    count_ = mark.number + 1;
    return true;
  }
  return false;
}

void Demuxer::go_to(const Bookmark& mark) {
  const bool is_near =
      mark.number >= count_ - std::ssize(recent_) && mark.number < count_ + recent_packets;
  if (!is_near && (mark.number == 0 || !seek(mark))) open();
}

Owned<AVCodecContext> codec_context(const AVStream& stream) {
  Owned<AVCodecContext> context(allocated(avcodec_alloc_context3(nullptr)));
  check(avcodec_parameters_to_context(context.get(), stream.codecpar));
  context->pkt_timebase = stream.time_base;
  context->request_sample_fmt = AV_SAMPLE_FMT_FLT;
  return context;
}

PacketDecoder::PacketDecoder(const AVStream& stream)
    : context_(codec_context(stream)), frame_(allocated(av_frame_alloc())) {
  // FFmpeg's own Opus decoder holds back samples of speech, so that its packets vary in length.
  const AVCodec* codec =
      context_->codec_id == AV_CODEC_ID_OPUS ? avcodec_find_decoder_by_name("libopus") : nullptr;
  if (codec == nullptr) codec = avcodec_find_decoder(context_->codec_id);
  check(avcodec_open2(context_.get(), codec, nullptr));
}

Decoded PacketDecoder::decode(const AVPacket* packet,
                              const std::function<void(const AVFrame&)>& take) {
  Decoded decoded;
  int status = avcodec_send_packet(context_.get(), packet);
  while (status >= 0 && (status = avcodec_receive_frame(context_.get(), frame_.get())) >= 0) {
    decoded = {decoded.frames + frame_->nb_samples, frame_->sample_rate,
               frame_->ch_layout.nb_channels};
    if (take) take(*frame_);
  }
  if (status == AVERROR(ENOMEM)) throw std::bad_alloc();
  decoded.has_failed = decoded.frames == 0 && status != AVERROR(EAGAIN) && status != AVERROR_EOF;
  return decoded;
}

}  // namespace reel::speech::ffmpeg
