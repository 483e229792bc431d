// Audio for tests, made without the library.
#pragma once

#include <string>
#include <vector>

namespace test {

std::vector<float> tone(double hertz, double seconds, int rate, double level = 0.5);

/// A 16-bit WAV file of interleaved samples.
std::string wav_file(const std::vector<float>& samples, int rate, int channels = 1);

}  // namespace test
