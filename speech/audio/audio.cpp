#include <algorithm>
#include <cmath>
#include <reel/core/log.hpp>
#include <reel/core/runtime/plugin.hpp>
#include <reel/speech/audio.hpp>
#include <reel/speech/audio/mono.hpp>

namespace reel::speech {

void check_rate(int rate) {
  if (rate < 1000 || rate > 768000) fail("the sample rate is ", rate, " Hz, not 1000 to 768000");
}

void* ffmpeg_entry(const char* name) {
  const Plugin plugin = open_plugin("libreel_ffmpeg.so", name);
  if (plugin.entry == nullptr)
    fail("cannot read it as audio: all but plain WAV, FLAC and SPHERE needs FFmpeg's libraries, ",
         plugin.problem.empty() ? "and Reel's libreel_ffmpeg.so is not installed"
                                : "which did not load: " + plugin.problem);
  return plugin.entry;
}

namespace {

std::unique_ptr<Codec> open_with_ffmpeg(AudioFile& file) {
  static const auto open =
      reinterpret_cast<decltype(&reel_open_ffmpeg)>(ffmpeg_entry("reel_open_ffmpeg"));
  return std::unique_ptr<Codec>(open(file));
}

}  // namespace

struct AudioReader::State {
  AudioSource source;
  std::unique_ptr<AudioFile> file;
  std::unique_ptr<Codec> decoder;
  int file_rate = 0, file_channels = 0, rate = 0;
  int64_t first = 0, position = 0, end = 0;  // samples at `rate`, from the start of the file
  std::optional<MonoSection> mono;           // of the section that has `position`
  int64_t section_start = 0, section_end = 0;
  size_t next_section = 0;

  State(AudioSource given, int wanted_rate) : source(std::move(given)) {
    const double duration = source.duration.value_or(INFINITY);
    if (!(source.offset >= 0 && duration >= 0)) fail("the offset and duration must be 0 or more");
    file = open_audio_file(source.path);
    decoder = open_with_sndfile(*file);
    file->check();
    if (!decoder) decoder = open_with_ffmpeg(*file);
    const std::vector<Section>& sections = decoder->sections;
    if (sections.empty()) fail("it has no samples");
    for (const Section& section : sections) check_rate(section.rate);
    file_channels = std::ranges::max(sections, {}, &Section::channels).channels;
    check_channel(file_channels);
    file_rate = std::ranges::max(sections, {}, &Section::frames).rate;
    rate = wanted_rate != 0 ? wanted_rate : file_rate;
    check_rate(rate);

    for (const Section& section : sections) end += samples_at(rate, section);
    first = position = samples_in(source.offset);
    if (first > 0 && first >= end) fail("the offset, ", source.offset, " s, is past its end");
    end = std::min(end, first + samples_in(duration));
    if (end == first) fail("it has no samples");
    // Durations are often rounded, so only a clear shortfall is worth a word.
    if (decoder->warning.empty() && source.duration && seconds() < 0.9 * duration - 0.5)
      decoder->warning = message(duration, " s are listed, but only ", seconds(), " s are there");
  }

  int64_t samples_in(double seconds) const { return std::llround(std::min(seconds * rate, 1e18)); }
  double seconds() const { return static_cast<double>(end - first) / rate; }

  void check_channel(int channels) const {
    if (source.channel && (*source.channel < 0 || *source.channel >= channels))
      fail("channel ", *source.channel + 1, " is asked for, but it has ", channels);
  }

  std::optional<int> channel_of(const Section& section) const {
    if (section.channels == 1) return 0;
    check_channel(section.channels);
    if (source.channel) return source.channel;
    return remembered(*file, section.start,
                      [&] { return channel_for_opposite_phase(*decoder, section); });
  }

  MonoSection& section_at_position() {
    while (position >= section_end) {
      section_start = section_end;
      section_end += samples_at(rate, decoder->sections[next_section++]);
      mono.reset();
    }
    const Section& section = decoder->sections[next_section - 1];
    return mono ? *mono : mono.emplace(*decoder, section, channel_of(section), rate);
  }

  void append(std::vector<float>& samples, int64_t count) {
    const int64_t before = std::ssize(samples);
    for (const int64_t stop = position + std::min(count, end - position); position < stop;) {
      MonoSection& section = section_at_position();
      const int64_t taken = std::min(stop, section_end) - position;
      section.append(position - section_start, taken, samples);
      position += taken;
    }
    if (!std::all_of(samples.begin() + before, samples.end(),
                     [](float sample) { return std::isfinite(sample); }))
      fail("it has samples that are not finite");
  }
};

AudioReader::AudioReader(const AudioSource& source, int sample_rate)
    : state_(naming_errors(source.path,
                           [&] { return std::make_unique<State>(source, sample_rate); })) {}
AudioReader::AudioReader(AudioReader&&) noexcept = default;
AudioReader::~AudioReader() = default;

void AudioReader::append(std::vector<float>& samples, int64_t count) {
  naming_errors(state_->source.path, [&] { state_->append(samples, count); });
}

int AudioReader::file_rate() const { return state_->file_rate; }
int AudioReader::file_channels() const { return state_->file_channels; }

double AudioReader::seconds(bool decode) {
  for (std::vector<float> samples; decode && state_->position < state_->end; samples.clear())
    append(samples, 65536);
  return state_->seconds();
}

const std::string& AudioReader::warning() const { return state_->decoder->warning; }

std::vector<float> read_audio(const AudioSource& source, int sample_rate) {
  AudioReader reader(source, sample_rate);
  std::vector<float> samples;
  reader.append(samples);
  if (!reader.warning().empty()) logging::warn(source.path, ": ", reader.warning());
  return samples;
}

}  // namespace reel::speech
