#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace reel::cpu {

/// Starts fetching the first cache lines of a row that lies too far from the one before for the
/// processor to see it coming.
[[gnu::always_inline]] inline void prefetch_row(const void* row, int64_t bytes) {
  for (int64_t at = 0; at < std::min<int64_t>(bytes, 512); at += 64) {
    __builtin_prefetch(static_cast<const std::byte*>(row) + at);
  }
}

}  // namespace reel::cpu
