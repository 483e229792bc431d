#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace reel::speech {

/// A file, or a stretch of it. Times are in seconds.
struct AudioSource {
  std::filesystem::path path;
  double offset = 0;
  std::optional<double> duration{};  // clipped to the end of the file
};

/// Reads anything that libsndfile does, as the mean of its channels at `sample_rate`. Throws, with
/// the path, if it cannot be read, has no samples, or has samples that are not finite.
std::vector<float> read_audio(const AudioSource& source, int sample_rate);

/// The file's own rate, from its header.
int sample_rate_of(const std::filesystem::path& path);

}  // namespace reel::speech
