// SIMD loops over short contiguous blocks of lane values: the parts from which `map` and `reduce`
// are run. See `lane_of`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <reel/core/detail/scalar.hpp>
#include <reel/core/dtype.hpp>

namespace reel::cpu {

/// A block's size. A program's blocks stay in the first-level cache.
inline constexpr int64_t block_bytes = 4096;
/// The extra line keeps the blocks from all falling on the same cache sets.
inline constexpr int64_t block_spacing = block_bytes + 64;

/// Rows of a strided array. Strides count elements.
struct Tile {
  int64_t rows, columns, row_stride, column_stride;

  bool is_contiguous() const { return column_stride == 1 && (rows == 1 || row_stride == columns); }
};

struct Lanes {
  /// out[i] = f(a[i], b[i], c[i]). `out` may be one of the arguments.
  using Apply = void (*)(void* out, const void* a, const void* b, const void* c, int64_t count);
  using Move = void (*)(void* to, const void* from, const Tile& tile);

  static constexpr int types = static_cast<int>(DType::float64) + 1;
  static constexpr int operations = static_cast<int>(Scalar::load);

  struct ForType {
    Move load;   // a tile of this type to contiguous lanes
    Move store;  // and back
    /// As `load`, with each element further on by its own count.
    void (*gather)(void* to, const void* from, Tile tile, const int64_t* more);
    Apply narrow;  // rounds or wraps lanes to this type; null if it is a lane type
    // For lane types only:
    Apply scalar[operations];
    Apply where;
    Apply convert_to[types];
  };

  const ForType& operator[](DType type) const { return by_type[static_cast<int>(type)]; }

  ForType by_type[types];
  /// Copies past the cache, which saves reading the target first. The thread must then call
  /// `finish_streams` before another reads it.
  void (*stream)(void* to, const void* from, int64_t bytes);
  void (*finish_streams)();
  /// Adds each row of a block to `sums`.
  void (*add_rows)(float* sums, const float* block, int64_t rows, int64_t columns);
  /// Combines each row of a block with add, mul, maximum or minimum.
  void (*total_rows)(Scalar op, float* totals, const float* block, int64_t rows, int64_t columns);
};

const Lanes& lanes();

/// One of this thread's three blocks.
std::byte* scratch_block(int index);
/// This thread's, until it next asks.
std::byte* scratch_memory(int64_t bytes);

}  // namespace reel::cpu
