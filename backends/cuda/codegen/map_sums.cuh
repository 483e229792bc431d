// A generated kernel's totals across rows and sums down columns, for NVRTC.
#pragma once

#include <reel/backends/cuda/codegen/map_arguments.hpp>
#include <reel/core/detail/scalar.hpp>

namespace reel::cuda {

template <Scalar op>
__device__ float neutral() {
  if (op == Scalar::add || op == Scalar::mul) return op == Scalar::add ? 0 : 1;
  return bits_as<float>(op == Scalar::minimum ? 0x7f800000U : 0xff800000U);
}

template <Scalar op>
__device__ float combined(float a, float b) {
  if (op == Scalar::add || op == Scalar::mul) return op == Scalar::add ? a + b : a * b;
#if __CUDA_ARCH__ >= 800
  if (op == Scalar::maximum) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return op == Scalar::maximum ? scalar::maximum(a, b) : scalar::minimum(a, b);
}

/// Combines each group of so many lanes, or the whole warp. All get the result.
template <Scalar op, int Lanes>
__device__ float lanes_total(float x) {
  if constexpr (__CUDA_ARCH__ >= 800 && op == Scalar::maximum && Lanes >= 32) {
    // One instruction finds a warp's largest integer. This puts floats in order as integers.
    const auto flipped = [](int word) { return word ^ (word >> 31 & 0x7fffffff); };
    int key = x != x ? 0x7fffffff : flipped(bits_as<int>(x));
    asm volatile("redux.sync.max.s32 %0, %0, -1;" : "+r"(key));
    return bits_as<float>(flipped(key));
  } else {
#pragma unroll
    for (int gap = 16; gap > 0; gap /= 2) {
      if (gap < Lanes) x = combined<op>(x, __shfl_xor_sync(0xffffffff, x, gap));
    }
    return x;
  }
}

/// A thread's sums down its columns, and the sums across a row that it makes with the row's other
/// threads, which are `Across` in all.
template <int N, int Count, int Across = 1>
struct Sums {
  alignas(16) float down[Count > 0 ? Count : 1][N] = {};
  int turn = 0;

  __device__ void add(int which, const float (&values)[N], bool live) {
    for (int i = 0; i < N; ++i) down[which][i] += live ? values[i] : 0;
  }

  // A row has a power of two of threads within a warp, or whole warps.
  template <Scalar op>
  __device__ float across(const float (&values)[N], bool live) {
    float total = values[0];
    for (int i = 1; i < N; ++i) total = combined<op>(total, values[i]);
    total = lanes_total<op, Across>(live ? total : neutral<op>());
    if constexpr (Across <= 32) return total;
    __shared__ __align__(16) float of_warps[2][32];  // two in turn, so that one barrier is enough
    constexpr int warps = Across / 32;
    const unsigned lane = threadIdx.x % 32;
    float* shared = of_warps[turn ^= 1] + threadIdx.y * warps;
    if (lane == 0) shared[threadIdx.x / 32] = total;
    __syncthreads();
    if constexpr (warps > 8)
      return lanes_total<op, 32>(lane < warps ? shared[lane] : neutral<op>());
    total = shared[0];
#pragma unroll
    for (int warp = 1; warp < warps; ++warp) total = combined<op>(total, shared[warp]);
    return total;
  }

  template <int Threads>
  __device__ void write(const MapArguments& map, int first_operand) {
    __shared__ float shared[Threads * N];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    const int columns = blockDim.x * N;
    const long long first = static_cast<long long>(blockIdx.x) * columns;
#pragma unroll
    for (int which = 0; which < Count; ++which) {
      __syncthreads();
      for (int i = 0; i < N; ++i) shared[thread * N + i] = down[which][i];
      __syncthreads();
      for (int c = thread; c < columns && first + c < map.sizes[0]; c += blockDim.x * blockDim.y) {
        float total = 0;
        for (int y = 0; y < blockDim.y; ++y) total += shared[y * columns + c];
        static_cast<float*>(map.data[first_operand + which])
            [(static_cast<long long>(blockIdx.z) * gridDim.y + blockIdx.y) * map.sizes[0] + first +
             c] = total;
      }
    }
  }
};

}  // namespace reel::cuda
