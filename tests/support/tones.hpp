// The speech of the tiny models that tests/golden/make_published.py has trained.
#pragma once

#include <array>
#include <map>
#include <reel/speech/speech.hpp>

#include "support/sound.hpp"

namespace test {

inline constexpr std::array published_kinds{"whisper", "parakeet-ctc", "parakeet-tdt"};

inline std::string published_folder(const std::string& kind) { return test_file("golden/" + kind); }

/// Each word is a tone of 0.2 s and a gap of 0.1 s, and each "." a pause of 0.9 s, over a faint
/// hiss.
inline std::vector<float> said(const std::string& text) {
  const std::map<std::string_view, double> pitches{{"low", 250},  {"mid", 1000},   {"high", 3000},
                                                   {"tief", 500}, {"mitte", 1800}, {"hoch", 5000}};
  std::vector<float> samples;
  for (const std::string_view word : speech::words_of(text)) {
    if (word != ".")
      std::ranges::copy(tone(pitches.at(word), 0.2, 16000), std::back_inserter(samples));
    samples.resize(samples.size() + (word == "." ? 14400 : 1600));
  }
  for (double i = 0; float& sample : samples) {
    sample += static_cast<float>(0.003 * std::sin(i * i * 0.37));
    ++i;
  }
  return samples;
}

inline std::string say(const Folder& folder, const std::string& name, const std::string& text) {
  return folder.write(name, wav_file(said(text), 16000));
}

}  // namespace test
