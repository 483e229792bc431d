// One file's contents in the cache.
#pragma once

#include <filesystem>
#include <reel/speech/hub/client.hpp>

namespace reel::speech::hub {

struct Blob {
  std::string path;  // on the hub
  /// In hexadecimal: the SHA-256 of a large file, or git's SHA-1 of a small one.
  std::string hash;
  int64_t size;
};

/// Makes sure that the repository's folder in the cache has it, under blobs/. It goes on from what
/// an earlier try left, waits for another process that is at it, and keeps nothing whose hash is
/// wrong.
void fetch_blob(const Client& client, const Blob& blob, const std::filesystem::path& repository);

}  // namespace reel::speech::hub
