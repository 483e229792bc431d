// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): random words as a function of a key and a
// counter, so any element can be made without those before it, the same on every device.
#pragma once

#include <cstdint>
#include <reel/core/element.hpp>

namespace reel {

struct PhiloxBlock {
  uint32_t word[4];
};

/// The key is `seed`. The counter's low half is `block`, and its high half is `draw`.
REEL_SHARED PhiloxBlock philox(uint64_t seed, uint64_t draw, uint64_t block) {
  auto key0 = static_cast<uint32_t>(seed);
  auto key1 = static_cast<uint32_t>(seed >> 32);
  auto a = static_cast<uint32_t>(block);
  auto b = static_cast<uint32_t>(block >> 32);
  auto c = static_cast<uint32_t>(draw);
  auto d = static_cast<uint32_t>(draw >> 32);
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * a;
    const uint64_t second = uint64_t{0xCD9E8D57} * c;
    a = static_cast<uint32_t>(second >> 32) ^ b ^ key0;
    b = static_cast<uint32_t>(second);
    c = static_cast<uint32_t>(first >> 32) ^ d ^ key1;
    d = static_cast<uint32_t>(first);
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return {{a, b, c, d}};
}

/// Element i of a random array is made from word i % 4 of block i / 4, as this number in [0, 1).
/// A random boolean is whether that number is below its probability.
REEL_SHARED float unit_float(uint32_t word) {
  return static_cast<float>(static_cast<int32_t>(word >> 8)) * 0x1p-24F;
}

}  // namespace reel
