// What the GPU's CTC kernels share.
#pragma once

#include <reel/backends/cuda/kernel.cuh>
#include <reel/backends/cuda/lanes.cuh>
#include <reel/backends/shared/ctc_problem.hpp>

namespace reel::cuda {

/// The team (see ctc_wide.hpp) of a whole block, of any size.
struct WholeBlock {
  __device__ static int rank() { return static_cast<int>(threadIdx.x); }
  __device__ static int size() { return static_cast<int>(blockDim.x); }
  __device__ static void sync() { __syncthreads(); }
};

/// Reports a bad length or label of one sample. The whole block calls it.
__device__ inline void check_targets(const ctc::Problem& problem, int n, const FaultSink& faults) {
  if (WholeBlock::rank() == 0) report(faults, problem.length_fault(n));
  const int labels = problem.extent(n).labels;
  for (int i = WholeBlock::rank(); i < labels; i += WholeBlock::size()) {
    report(faults, problem.label_fault(n, i));
  }
}

struct FrameAndSample {
  int t, n;
};

/// Of one of the lattice's rows, counted with the samples innermost.
__device__ inline FrameAndSample frame_and_sample(const ctc::Lattice& lattice, int64_t row) {
  const int64_t frame = row / lattice.samples;
  return {lattice.begin + static_cast<int>(frame), static_cast<int>(row - frame * lattice.samples)};
}

/// A stretch of a frame's classes, in the registers of a `Group`. Each member holds `Quads` runs of
/// four. Which member holds which class depends on the number of classes alone, so sums do not
/// depend on how the scores lie in memory.
template <int Size, int Quads>
struct Stretch {
  using Team = Group<Size>;
  static constexpr int quads = Quads;
  static constexpr int classes = 4 * Size * Quads;

  float values[Quads][4];

  /// The place in the stretch of a member's quad.
  __device__ static int place(int quad) { return 4 * (quad * Size + Team::rank()); }

  /// From `count` elements that are `stride` apart. Past them it holds -inf.
  __device__ void load(const void* data, int64_t first, int64_t stride, DType type, int count) {
    if (type == DType::float32 && is_packed<float>(data, first, stride, count)) {
      load_packed(static_cast<const float*>(data) + first, count);
    } else if (type == DType::bfloat16 && is_packed<BFloat16>(data, first, stride, count)) {
      load_packed(static_cast<const BFloat16*>(data) + first, count);
    } else if (type == DType::float16 && is_packed<Float16>(data, first, stride, count)) {
      load_packed(static_cast<const Float16*>(data) + first, count);
    } else {
      for_each([&](float& value, int i) {
        value = i < count ? load_lane<float>(data, first + i * stride, type) : -INFINITY;
      });
    }
  }

  /// To `count` contiguous elements.
  __device__ void store(void* data, int64_t first, DType type, int count) {
    if (type == DType::float32 && is_packed<float>(data, first, 1, count)) {
      store_packed(static_cast<float*>(data) + first, count);
    } else if (type == DType::bfloat16 && is_packed<BFloat16>(data, first, 1, count)) {
      store_packed(static_cast<BFloat16*>(data) + first, count);
    } else if (type == DType::float16 && is_packed<Float16>(data, first, 1, count)) {
      store_packed(static_cast<Float16*>(data) + first, count);
    } else {
      for_each([&](float value, int i) {
        if (i < count) store_lane(data, first + i, type, value);
      });
    }
  }

  /// Calls `f(value, place)` for this member's values.
  template <class F>
  __device__ __forceinline__ void for_each(F f) {
#pragma unroll
    for (int q = 0; q < Quads; ++q) {
#pragma unroll
      for (int k = 0; k < 4; ++k) f(values[q][k], place(q) + k);
    }
  }

 private:
  template <class T>
  struct alignas(4 * sizeof(T)) Quad {
    T at[4];
  };

  template <class T>
  __device__ static bool is_packed(const void* data, int64_t first, int64_t stride, int count) {
    const auto address = reinterpret_cast<uintptr_t>(static_cast<const T*>(data) + first);
    return stride == 1 && count % 4 == 0 && address % sizeof(Quad<T>) == 0;
  }

  template <class T>
  __device__ void load_packed(const T* from, int count) {
#pragma unroll
    for (int q = 0; q < Quads; ++q) {
      const T none(-INFINITY);
      Quad<T> quad{{none, none, none, none}};
      if (place(q) < count) quad = *reinterpret_cast<const Quad<T>*>(from + place(q));
      for (int k = 0; k < 4; ++k) values[q][k] = quad.at[k];
    }
  }

  template <class T>
  __device__ void store_packed(T* to, int count) {
#pragma unroll
    for (int q = 0; q < Quads; ++q) {
      const Quad<T> quad{{T(values[q][0]), T(values[q][1]), T(values[q][2]), T(values[q][3])}};
      if (place(q) < count) *reinterpret_cast<Quad<T>*>(to + place(q)) = quad;
    }
  }
};

/// Calls `f` with the smallest stretch that holds a frame's classes, or else with the largest.
template <class F>
void with_stretch(int classes, F f) {
  if (classes <= 32) return f(Stretch<8, 1>());
  if (classes <= 256) return f(Stretch<warp_size, 2>());
  if (classes <= 1024) return f(Stretch<warp_size, 8>());
  if (classes <= 2048) return f(Stretch<block_threads, 2>());
  f(Stretch<block_threads, 5>());
}

/// Writes each frame's norm, unless the lattice is resumed, and its emissions: [N, frames,
/// columns].
void find_emissions(const Context& gpu, const ctc::Problem& problem, const ctc::Lattice& lattice,
                    ctc::Cell* emissions);

}  // namespace reel::cuda
