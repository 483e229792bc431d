#include <reel/speech/audio/ffmpeg/index.hpp>

namespace reel::speech::ffmpeg {
namespace {

class Ffmpeg final : public Codec {
 public:
  explicit Ffmpeg(AudioFile& file)
      : file_(file),
        index_(remembered(file, 0, [&] { return std::make_shared<const Index>(index_of(file)); })) {
    sections = index_->sections;
    warning = index_->warning;
  }

  void read(int64_t first, int64_t count, float* samples) override {
    for (const int64_t end = first + count; first < end;) {
      if (first < position_ || first >= block_end_) enter_block_at(first);
      while (first >= position_ + frames_ready()) decode_more();
      const int64_t stop = std::min({end, position_ + frames_ready(), block_end_});
      samples = std::copy_n(&ready_[(first - position_) * block_.usual.channels],
                            (stop - first) * block_.usual.channels, samples);
      first = stop;
    }
  }

 private:
  int64_t frames_ready() const { return std::ssize(ready_) / block_.usual.channels; }

  void enter_block_at(int64_t frame) {
    const auto next = std::ranges::upper_bound(index_->blocks, frame, {}, &Block::start);
    const Block& block = *(next - 1);
    const bool is_same_part = demuxer_ && block.part == block_.part;
    if (!is_same_part) demuxer_ = std::make_unique<Demuxer>(file_, index_->parts[block.part]);
    if (!is_same_part || block.lead.number != block_.lead.number || packet_ > block.first_packet) {
      demuxer_->go_to(block.lead);
      codec_ = std::make_unique<PacketDecoder>(demuxer_->stream());
      packet_ = block.lead.number;
    }
    while (packet_ < block.first_packet) codec_->decode(demuxer_->packet(packet_++));
    block_ = block;
    block_end_ = next == index_->blocks.end() ? INT64_MAX : next->start;
    position_ = block.start;
    ready_.clear();
  }

  void decode_more() {
    position_ += frames_ready();
    ready_.clear();
    int64_t silence = std::min<int64_t>(block_.start + block_.silence - position_, 65536);
    if (silence <= 0) {
      const AVPacket* packet = demuxer_->packet(packet_++);
      const Decoded decoded = codec_->decode(
          packet, [&](const AVFrame& frame) { append(frame, block_.usual.channels, ready_); });
      const bool is_lost = decoded.frames > 0 ? decoded.rate != block_.usual.rate
                                              : decoded.has_failed || packet == nullptr;
      if (!is_lost) return;
      silence = block_.usual.frames;
      if (warning.empty())
        warning = message("it is damaged at ", time_of(sections, position_),
                          " s, which is read as silence");
    }
    ready_.assign(silence * block_.usual.channels, 0);
  }

  AudioFile& file_;
  std::shared_ptr<const Index> index_;
  std::unique_ptr<Demuxer> demuxer_;
  std::unique_ptr<PacketDecoder> codec_;
  Block block_;
  int64_t block_end_ = 0, packet_ = 0;  // the next to decode
  std::vector<float> ready_;
  int64_t position_ = 0;  // of its first frame
};

}  // namespace
}  // namespace reel::speech::ffmpeg

extern "C" reel::speech::Codec* reel_open_ffmpeg(reel::speech::AudioFile& file) {
  return new reel::speech::ffmpeg::Ffmpeg(file);
}
