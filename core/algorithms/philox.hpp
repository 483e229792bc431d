// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): random words as a function of a key and a
// counter, so any element can be made without those before it, the same on every device. NVRTC
// compiles this file too.
#pragma once

#include <reel/core/detail/element.hpp>

namespace reel {

struct PhiloxBlock {
  unsigned word[4];
};

/// The key is `seed`. The counter's low half is `block`, and its high half is `draw`.
template <int Rounds = 10>
REEL_SHARED PhiloxBlock philox(unsigned long long seed, unsigned long long draw,
                               unsigned long long block) {
  auto key0 = static_cast<unsigned>(seed);
  auto key1 = static_cast<unsigned>(seed >> 32);
  auto a = static_cast<unsigned>(block);
  auto b = static_cast<unsigned>(block >> 32);
  auto c = static_cast<unsigned>(draw);
  auto d = static_cast<unsigned>(draw >> 32);
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
  for (int round = 0; round < Rounds; ++round) {
    const unsigned long long first = 0xD2511F53ULL * a;
    const unsigned long long second = 0xCD9E8D57ULL * c;
    a = static_cast<unsigned>(second >> 32) ^ b ^ key0;
    b = static_cast<unsigned>(second);
    c = static_cast<unsigned>(first >> 32) ^ d ^ key1;
    d = static_cast<unsigned>(first);
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return {{a, b, c, d}};
}

/// Element i of a random array is made from word i % 4 of block i / 4, as this number in [0, 1).
/// A random boolean is whether that number is below its probability.
REEL_SHARED float unit_float(unsigned word) {
  return static_cast<float>(static_cast<int>(word >> 8)) * 0x1p-24F;
}

}  // namespace reel
