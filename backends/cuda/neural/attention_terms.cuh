// How attention reaches arrays of the scores' shape: a bias, a mask, and the bias's gradient. Their
// rows may begin at any address, as those of a relative bias do. So each warp moves the aligned
// chunks that cover its share of a tile, and a row lies in shared memory as far past a multiple of
// 16 bytes as it does in the array.
#pragma once

#include <reel/backends/cuda/codegen/tiles.cuh>
#include <reel/backends/cuda/neural/attention_arguments.hpp>

namespace reel::cuda::attention {

using namespace tiles;

/// Where a tile of scores begins.
struct Corner {
  int sample, head, query, key;
};

/// A warp has 16 queries, or if the tile is `transposed` 16 keys. `step` is 1, or 0 if one element
/// serves all keys.
template <class T, int step, bool transposed>
class Staged {
 public:
  static constexpr int size = sizeof(T), queries = transposed ? side : 16,
                       keys = 16 * side / queries;
  static constexpr int pitch = keys * size + 16;

  /// `shared` has room for each of the block's warps.
  __device__ Staged(const AttentionArguments& a, const Strided& x, Corner at, unsigned shared)
      : shared_(shared + threadIdx.x / 32 * (queries * pitch)), stride_(x.row * size) {
    (transposed ? at.key : at.query) += threadIdx.x % group_threads / 32 * 16;
    first_ = static_cast<char*>(x.data) +
             (at.sample * x.sample + at.head * x.head + at.query * x.row + at.key * step) * size;
    rows_ = a.queries - at.query;
    bytes_ = (step == 0 ? 1 : min(a.keys - at.key, keys)) * size;
  }

  __device__ void begin_fetch() const {
    __syncwarp();
    for_chunks([&](char* chunk, unsigned own, int /*skipped*/, int end) {
      asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(own), "l"(chunk),
                   "r"(min(end, 16))
                   : "memory");
    });
  }

  /// That of a `Tile`'s element. Past the array's edges it holds anything.
  __device__ T& operator[](int e) const {
    const int lane = threadIdx.x % 32, near = lane / 4 + 8 * Tile::half(e),
              far = lane % 4 * 2 + e % 2;
    const int row = transposed ? far : near, more_rows = transposed ? e / 4 * 8 : 0;
    const int key = transposed ? near : far + e / 4 * 8;
    return in_shared<T>(shared_ + (row + more_rows) * pitch + shift(row + more_rows % (16 / size)) +
                        key * step * size);
  }

  __device__ void write() const {
    __syncwarp();
    for_chunks([&](char* chunk, unsigned own, int skipped, int end) {
      if (skipped <= 0 && end >= 16) {
        *reinterpret_cast<uint4*>(chunk) = in_shared<uint4>(own);
        return;
      }
#pragma unroll 1
      for (int i = max(skipped, 0); i < min(end, 16); i += size)
        *reinterpret_cast<T*>(chunk + i) = in_shared<T>(own + i);
    });
    __syncwarp();
  }

 private:
  __device__ int shift(int row) const {
    return (static_cast<unsigned>(reinterpret_cast<unsigned long long>(first_)) +
            row * static_cast<unsigned>(stride_)) %
           16;
  }

  /// Two threads take a row. `f` is told where in the chunk the row begins and ends.
  template <class Function>
  __device__ void for_chunks(Function f) const {
    REEL_EACH(j, queries / 16) {
      const int row = 16 * j + threadIdx.x % 32 / 2, offset = threadIdx.x % 2 * 16;
      const int skipped = shift(row % 16) - offset;
      const int end = row < rows_ && bytes_ > 0 ? skipped + bytes_ : 0;
      REEL_EACH(i, (pitch + 31) / 32) {
        if (end > 32 * i)
          f(first_ + row * stride_ - skipped + 32 * i, shared_ + row * pitch + offset + 32 * i,
            skipped - 32 * i, end - 32 * i);
      }
    }
  }

  unsigned shared_;
  char* first_;
  long long stride_;
  int rows_, bytes_;
};

}  // namespace reel::cuda::attention
