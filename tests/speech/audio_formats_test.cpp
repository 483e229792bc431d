#include <sndfile.h>

#include <numeric>
#include <reel/core/files.hpp>
#include <reel/speech/speech.hpp>

#include "support/sound.hpp"
#include "support/test.hpp"

using namespace test;
using namespace reel::speech;

namespace {

// Each channel has the same samples. An MP3's rate is variable.
std::string encoded(const Folder& folder, const std::vector<float>& mono, int format, int rate,
                    int channels = 1) {
  SF_INFO info{.samplerate = rate, .channels = channels, .format = format};
  SNDFILE* file = sf_open(folder.path("encoded").c_str(), SFM_WRITE, &info);
  REQUIRE(file != nullptr);
  int mode = SF_BITRATE_MODE_VARIABLE;
  sf_command(file, SFC_SET_BITRATE_MODE, &mode, sizeof(mode));
  for (const float sample : mono) sf_writef_float(file, std::vector(channels, sample).data(), 1);
  sf_close(file);
  return read_file(folder.path("encoded"));
}

// How much of a 440 Hz tone at a level of 0.5 there is in the half second from `first`, whatever
// its phase.
double tone_in(const std::vector<float>& samples, int64_t first) {
  const std::vector<float> wave = tone(440, 1, 16000, 1);
  const auto along = [&](int shift) {
    return std::inner_product(&samples[first], &samples[first] + 8000, wave.begin() + shift, 0.0);
  };
  return std::hypot(along(0), along(100)) / 2000;  // 100 samples are 2.75 periods
}

constexpr int mp3 = SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III,
              flac = SF_FORMAT_FLAC | SF_FORMAT_PCM_16;

}  // namespace

TEST_CASE("each format is read by what it holds, whole and in part") {
  const Folder folder;
  for (const int format : {SF_FORMAT_WAV | SF_FORMAT_PCM_24, flac, mp3,
                           SF_FORMAT_OGG | SF_FORMAT_VORBIS, SF_FORMAT_OGG | SF_FORMAT_OPUS,
                           SF_FORMAT_NIST | SF_FORMAT_PCM_16, SF_FORMAT_NIST | SF_FORMAT_ULAW}) {
    for (const auto& [rate, channels] : {std::pair{8000, 1}, {48000, 2}}) {
      INFO(format, " at ", rate);
      std::vector<float> sound(rate);
      for (const float sample : tone(440, 1, rate)) sound.push_back(sample);
      const std::string path =
          folder.write("sound.dat", encoded(folder, sound, format, rate, channels));
      const std::vector<float> whole = read_audio({path}, 16000);
      REQUIRE(whole.size() == 32000);
      CHECK(AudioReader({path}).seconds() == 2);
      CHECK(close(Values{tone_in(whole, 4000), tone_in(whole, 20000),
                         tone_in(read_audio({path, 1.25, 0.5}, 16000), 0)},
                  {0, 1, 1}, 0.05));
    }
  }
}

TEST_CASE("an MP3 of variable rate without a Xing header is read whole") {
  const Folder folder;
  // Noise first, so that a length guessed from the first frames is far too short.
  const Values noise = random_values(44100, 1, -0.5, 0.5);
  std::vector<float> sound(noise.begin(), noise.end());
  sound.resize(size_t{8} * 44100);
  for (const float sample : tone(440, 1, 44100)) sound.push_back(sample);
  const std::string bytes = encoded(folder, sound, mp3, 44100);
  REQUIRE(bytes.find("Xing") < 40);
  const std::string path = folder.write("bare.mp3", bytes.substr(bytes.find("\xFF\xFB", 40)));
  const std::vector<float> samples = read_audio({path}, 16000);
  CHECK(close(Values{static_cast<double>(samples.size()) / 16000, AudioReader({path}).seconds()},
              {9.03, 9.03}, 0.005));
  CHECK(close(Values{tone_in(samples, std::ssize(samples) - 12000)}, {1}, 0.05));
}

TEST_CASE("a FLAC that was written to a pipe is read whole") {
  const Folder folder;
  std::string bytes = encoded(folder, tone(440, 3, 16000), flac, 16000);
  bytes.replace(22, 20, 20, '\0');  // its count of samples, and their checksum
  const std::string path = folder.write("piped.flac", bytes);
  CHECK(read_audio({path}, 16000).size() == 48000);
  CHECK(AudioReader({path}).seconds() == 3);
  CHECK(AudioReader({path, 1}).seconds() == 2);
  CHECK(throws([&] { read_audio({path, 4}, 16000); }, "past its end"));
}

TEST_CASE("a WAV that is cut short gets a warning, but not one that was written to a pipe") {
  const Folder folder;
  std::string bytes = wav_file(tone(440, 1, 8000), 8000);
  AudioReader cut({folder.write("cut.wav", bytes.substr(0, 44 + 4000))});
  CHECK(cut.seconds() == 0.25);
  CHECK(cut.warning() ==
        "it is cut short: its header promises 16000 bytes of audio, but 4000 are there");
  for (const std::string& whole : {bytes, std::string(bytes).replace(40, 4, 4, '\xFF')}) {
    AudioReader reader({folder.write("whole.wav", whole)});
    CHECK(reader.seconds(true) == 1);
    CHECK(reader.warning().empty());
  }
}

TEST_CASE(
    "other files that are cut short or joined get a warning, and a tag at the end does no harm") {
  const Folder folder;
  const auto warning_for = [&](const std::string& bytes) {
    AudioReader reader({folder.write("sound", bytes)});
    reader.seconds(true);
    return reader.warning();
  };
  const Values values = random_values(160'000, 1, -0.5, 0.5);
  const std::vector<float> noise(values.begin(), values.end());
  constexpr int opus = SF_FORMAT_OGG | SF_FORMAT_OPUS;
  for (const int format :
       {SF_FORMAT_RF64 | SF_FORMAT_PCM_16, SF_FORMAT_NIST | SF_FORMAT_PCM_16, mp3, opus}) {
    INFO(format);
    const std::string bytes = encoded(folder, noise, format, 16000);
    CHECK(warning_for(bytes).empty());
    CHECK(warning_for(bytes.substr(0, bytes.size() / 2)).find("cut short") != std::string::npos);
  }
  CHECK(warning_for(encoded(folder, noise, opus, 16000) + encoded(folder, noise, opus, 16000))
            .find("joined") != std::string::npos);
  CHECK(warning_for(encoded(folder, noise, flac, 16000) + "TAG" + std::string(125, ' ')).empty());
  CHECK(throws([&] { warning_for(wav_file(noise, 16000).replace(40, 4, 4, '\0')); },
               "convert it with: ffmpeg"));
}

TEST_CASE("a format that is not read is named, with a command that converts it") {
  const Folder folder;
  const std::string m4a = folder.write("it's $a.wav", std::string("\0\0\0\x20", 4) + "ftypM4A ");
  CHECK(throws([&] { read_audio({m4a}, 16000); },
               "it is M4A (MP4), which Reel does not read; convert it with: ffmpeg -i '" +
                   folder.path("it'\\''s $a.wav' -vn '")));
  CHECK(throws([&] { read_audio({folder.write("a.webm", "\x1A\x45\xDF\xA3")}, 16000); },
               "it is WebM"));
}

TEST_CASE("one channel can be chosen, and pieces join up to the whole") {
  const Folder folder;
  const std::string two = folder.write("two.wav", wav_file({0.5, 0, -0.25, 0.75}, 8000, 2));
  CHECK(close(Values{read_audio({.path = two, .channel = 1}, 8000)[1]}, {0.75}, 1e-4));
  CHECK(throws([&] { read_audio({.path = two, .channel = 2}, 8000); },
               "channel 3 is asked for, but it has 2"));
  const std::string path = folder.write("tone.wav", wav_file(tone(440, 1, 22050), 22050));
  AudioReader reader({path}, 16000);
  std::vector<float> pieces;
  for (int i = 0; i < 20; ++i) reader.append(pieces, 999);
  CHECK(pieces == read_audio({path}, 16000));
}
