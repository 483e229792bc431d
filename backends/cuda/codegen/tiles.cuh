// Matmuls of 64 by 64 tiles of 16-bit numbers, for kernels that NVRTC compiles. A group of four
// warps makes each, with 16 rows for a warp. On Hopper they are `wgmma`, which runs in the
// background; on other GPUs they are `mma`, whose results lie in the same registers.
#pragma once

#include <reel/backends/cuda/codegen/map_support.cuh>

namespace reel::cuda::tiles {

inline constexpr int side = 64, group_threads = 128;
inline constexpr unsigned tile_bytes = side * side * 2, all_lanes = 0xffffffff;

#define REEL_EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

template <class T>
inline constexpr bool is_half = is_same<T, Float16>;

/// A thread's share of a tile of sums: 16 columns of each of two rows.
struct Tile {
  float at[32] = {};

  __device__ static constexpr int half(int e) { return e / 2 % 2; }
  __device__ static int row(int half) {
    return threadIdx.x % group_threads / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half;
  }
  __device__ static int column(int e) { return e / 4 * 8 + threadIdx.x % 4 * 2 + e % 2; }
};

/// The same elements in 16 bits, as the left side of a matmul.
struct Packed {
  unsigned at[16];
};

template <class T, bool relu = false>
__device__ unsigned pack(float low, float high) {
  unsigned both;
#define REEL_PACK(form) asm("cvt.rn." form ".f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low))
  if constexpr (is_half<T> && relu) REEL_PACK("relu.f16x2");
  if constexpr (is_half<T> && !relu) REEL_PACK("f16x2");
  if constexpr (!is_half<T> && relu) REEL_PACK("relu.bf16x2");
  if constexpr (!is_half<T> && !relu) REEL_PACK("bf16x2");
  return both;
}

template <class T, bool relu = false>
__device__ Packed pack(const Tile& x) {
  Packed packed;
  REEL_EACH(i, 16) packed.at[i] = pack<T, relu>(x.at[2 * i], x.at[2 * i + 1]);
  return packed;
}

/// Of the four threads that share a row.
template <class Combine>
__device__ float across_row(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(all_lanes, value, 1));
  return combine(value, __shfl_xor_sync(all_lanes, value, 2));
}

// In shared memory, a tile has an address that is a multiple of 1,024, and each row has 8 chunks of
// 16 bytes, in an order that keeps a column's chunks in different banks.

__device__ inline unsigned first_tile() {
  extern __shared__ __align__(1024) char dynamic[];
  return (static_cast<unsigned>(__cvta_generic_to_shared(dynamic)) + 1023) & ~1023U;
}

template <class T>
__device__ T& in_shared(unsigned address) {
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

__device__ inline unsigned chunk_of(unsigned tile, int row, int chunk) {
  return tile + row * 128 + (chunk ^ row % 8) * 16;
}

__device__ inline void begin_copy(unsigned to, const void* from, bool valid = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(valid ? 16 : 0));
}

/// Starts to copy 64 rows of `Width` elements into tiles side by side, with zeros past `rows`.
template <int Width, int Threads, class T>
__device__ void begin_copy(unsigned tiles, const T* from, long long stride, int rows) {
  const int row = threadIdx.x % Threads / 8, chunk = threadIdx.x % 8;
  const unsigned to = chunk_of(tiles, row, chunk);
  from += row * stride + chunk * 8;
  REEL_EACH(i, side * 8 / Threads) {
    REEL_EACH(p, (Width + side - 1) / side) {
      begin_copy(
          to + p * tile_bytes + i * Threads * 16, from + p * side,
          i * Threads / 8 < rows - row && (Width % side == 0 || p * side + chunk * 8 < Width));
    }
    from += Threads / 8 * stride;
  }
}

__device__ inline void close_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// For all of the block's closed batches of copies but the last `Pending`.
template <int Pending>
__device__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
}

template <bool transposed>
__device__ void load_fragments(unsigned* four, unsigned address) {
#define REEL_LOAD(form)                                                                \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(four[0]), "=r"(four[1]), "=r"(four[2]), "=r"(four[3])            \
               : "r"(address)                                                          \
               : "memory")
  if constexpr (transposed) REEL_LOAD(".trans");
  if constexpr (!transposed) REEL_LOAD("");
}

/// 16 columns of a tile, as a quarter of a `Packed`.
__device__ inline void load_left(unsigned* four, unsigned tile, int step) {
  const int lane = threadIdx.x % 32;
  load_fragments<false>(four, chunk_of(tile, threadIdx.x % group_threads / 32 * 16 + lane % 16,
                                       2 * step + lane / 16));
}

/// Writes a tile's first `rows` and `columns`, by way of a tile of shared memory.
template <class T>
__device__ void store(const Tile& x, unsigned tile, T* to, long long stride, int rows,
                      int columns) {
  const Packed packed = pack<T>(x);
  REEL_EACH(i, 16)
  in_shared<unsigned>(chunk_of(tile, Tile::row(i % 2), i / 2) + threadIdx.x % 4 * 4) = packed.at[i];
  __syncwarp();
  REEL_EACH(i, 4) {
    const int row = threadIdx.x % group_threads / 32 * 16 + threadIdx.x % 32 / 8 + 4 * i;
    const int chunk = threadIdx.x % 8;
    const uint4 value = in_shared<uint4>(chunk_of(tile, row, chunk));
    if (row < rows && chunk * 8 < columns)
      *reinterpret_cast<uint4*>(to + row * stride + chunk * 8) = value;
  }
  __syncwarp();
}

/// Which way the sum runs in the right side of a matmul: `across` its rows is left * right^T.
enum class Way { across, down };

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// Swizzled, with 1,024 bytes for 8 rows. In a cluster, the high bits of an address name the block.
__device__ inline unsigned long long describe(unsigned address) {
  return 0x4000004000400000ULL + ((address & 0x3FFFF) >> 4);
}

#define REEL_SUMS_4(x, i) "+f"(x[i]), "+f"(x[i + 1]), "+f"(x[i + 2]), "+f"(x[i + 3])
#define REEL_SUMS_16(x, i) \
  REEL_SUMS_4(x, i), REEL_SUMS_4(x, i + 4), REEL_SUMS_4(x, i + 8), REEL_SUMS_4(x, i + 12)
#define REEL_WGMMA(type, sides, ...)                                                 \
  asm volatile(                                                                      \
      "{ .reg .pred adds; setp.ne.b32 adds, %32, 0;"                                 \
      "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                    \
      " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20," \
      "%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, " sides ", %33; }"              \
      : REEL_SUMS_16(sums.at, 0), REEL_SUMS_16(sums.at, 16)                          \
      : "r"(int{adds}), "n"(int{way == Way::down}),                                  \
        "l"(describe(right) + step * (way == Way::down ? 128 : 2)), __VA_ARGS__)

/// One `step` of a matmul, which is 16 terms of each sum. Unless it `adds`, it overwrites them.
template <class T, Way way>
__device__ void multiply(Tile& sums, const unsigned* four, unsigned right, int step, bool adds) {
#define REEL_FROM_REGISTERS(type)                                                                  \
  REEL_WGMMA(type, "{%35,%36,%37,%38}, %34, adds, 1, 1", "r"(four[0]), "r"(four[1]), "r"(four[2]), \
             "r"(four[3]))
  if constexpr (is_half<T>) REEL_FROM_REGISTERS("f16");
  if constexpr (!is_half<T>) REEL_FROM_REGISTERS("bf16");
}

template <class T, Way way>
__device__ void multiply(Tile& sums, unsigned left, unsigned right, int step, bool adds) {
#define REEL_FROM_MEMORY(type) \
  REEL_WGMMA(type, "%35, %34, adds, 1, 1, 0", "l"(describe(left) + step * 2))
  if constexpr (is_half<T>) REEL_FROM_MEMORY("f16");
  if constexpr (!is_half<T>) REEL_FROM_MEMORY("bf16");
}

__device__ inline void open_matmuls() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void close_matmuls() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int Pending>
__device__ void await_matmuls() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

#else

template <class T, Way way>
__device__ void multiply(Tile& sums, const unsigned* four, unsigned right, int step, bool adds) {
  const int lane = threadIdx.x % 32;
  REEL_EACH(e, 32) sums.at[e] = adds ? sums.at[e] : 0;
  REEL_EACH(n, 4) {
    unsigned b[4];
    load_fragments<way == Way::down>(
        b, way == Way::down
               ? chunk_of(right, 16 * step + lane % 16, 2 * n + lane / 16)
               : chunk_of(right, 16 * n + lane % 8 + lane / 16 * 8, 2 * step + lane / 8 % 2));
    REEL_EACH(i, 2) {
      float* x = sums.at + 8 * n + 4 * i;
#define REEL_MMA(type)                                             \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(x[0]), "+f"(x[1]), "+f"(x[2]), "+f"(x[3])             \
      : "r"(four[0]), "r"(four[1]), "r"(four[2]), "r"(four[3]), "r"(b[2 * i]), "r"(b[2 * i + 1]))
      if constexpr (is_half<T>) REEL_MMA("f16");
      if constexpr (!is_half<T>) REEL_MMA("bf16");
    }
  }
}

template <class T, Way way>
__device__ void multiply(Tile& sums, unsigned left, unsigned right, int step, bool adds) {
  unsigned four[4];
  load_left(four, left, step);
  multiply<T, way>(sums, four, right, step, adds);
}

__device__ inline void open_matmuls() {}
__device__ inline void close_matmuls() {}
template <int Pending>
__device__ void await_matmuls() {}

#endif

/// Keeps the compiler from moving a use of these registers across an open, a close or a wait.
__device__ inline void pin(Tile& x) { REEL_EACH(e, 32) asm volatile("" : "+f"(x.at[e])::"memory"); }
__device__ inline void pin(Packed& x) {
  REEL_EACH(e, 16) asm volatile("" : "+r"(x.at[e])::"memory");
}

}  // namespace reel::cuda::tiles
