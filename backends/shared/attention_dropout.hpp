// Which attention weights are dropped, the same on every device. NVRTC compiles this file too.
#pragma once

#include <reel/core/algorithms/philox.hpp>

namespace reel {

/// 16 bits for each of 8 weights in a square of 16 queries by 16 keys, which has 32 `lane`s. Half h
/// of word w is for query `lane / 4 + w % 2 * 8` and key `lane % 4 * 2 + w / 2 * 8 + h`, as a GPU's
/// threads hold them. Seven rounds are the fewest that pass BigCrush.
REEL_SHARED PhiloxBlock dropout_bits(unsigned long long seed, unsigned long long head,
                                     unsigned query_square, unsigned key_square, unsigned lane) {
  return philox<7>(seed, head,
                   static_cast<unsigned long long>(query_square) << 32 | (key_square * 32 + lane));
}

/// A weight is kept if its bits, as the upper half of a word, are at least this.
REEL_SHARED unsigned least_kept(double dropout) {
  const auto count = static_cast<unsigned>(dropout * 65536 + 0.5);  // NOLINT(*-roundings)
  return (count < 65535 ? count : 65535) << 16;
}

}  // namespace reel
