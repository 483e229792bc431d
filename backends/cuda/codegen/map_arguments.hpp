// What the host tells a generated kernel.
#pragma once

namespace reel::cuda {

/// Divides a number under 2^31 with one multiplication, by Granlund and Montgomery's method.
struct Divisor {
  unsigned factor, shift;

  static constexpr Divisor of(unsigned long long size) {
    unsigned shift = 0;
    while (shift < 31 && 1ULL << shift < size) ++shift;
    return {static_cast<unsigned>((((1ULL << shift) - size) << 32) / size + 1), shift};
  }

  constexpr unsigned quotient(unsigned x) const {
    return (static_cast<unsigned>(static_cast<unsigned long long>(x) * factor >> 32) + x) >> shift;
  }
};

/// A `Layout`, with the arrays and the program's constants. Axis 0 is the innermost.
struct MapArguments {
  static constexpr int max_rank = 10, max_operands = 20, max_constants = 24;

  long long items;  // threads that have work, or for `run_rows` and `run_tiles` the rows of a group
  long long sizes[max_rank];
  Divisor divisors[max_rank];  // the sizes; but on axis 0, in packs
  long long strides[max_operands][max_rank];
  void* data[max_operands];  // after the outputs come the sums, each [groups, blocks down, columns]
  unsigned long long constants[max_constants];
};

/// How a thread reaches its consecutive elements in one array.
enum class Access : unsigned char { packed, repeated, strided };

}  // namespace reel::cuda
