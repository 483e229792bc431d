// Bound by bytes. A block takes a tile of 128 by 128, and a thread 4 rows of 16 bytes, which it
// transposes in its registers. In shared memory, each column's chunks of 16 bytes are in an order
// that keeps a warp's words in different banks.
#include <cuda_fp8.h>

#include <reel/backends/cuda/runtime/capabilities.hpp>
#include <reel/backends/cuda/runtime/kernel.cuh>

namespace reel::cuda {
namespace {

constexpr int side = 128, chunk = 16, chunks = side / chunk;

struct Work {
  const uint8_t* x;
  uint8_t* out;
  const float *scales, *largest;
  int64_t rows, columns, padded_rows;
};

template <__nv_fp8_interpretation_t format>
__device__ unsigned scaled(unsigned four, float factor) {
  const auto two = [&](__nv_fp8x2_storage_t bytes) -> unsigned {
    const float2 x = __half22float2(__nv_cvt_fp8x2_to_halfraw2(bytes, format));
    return __nv_cvt_float2_to_fp8x2({x.x * factor, x.y * factor}, __NV_SATFINITE, format);
  };
  return two(four & 0xffff) | two(four >> 16) << 16;
}

template <__nv_fp8_interpretation_t format>
__global__ void __launch_bounds__(block_threads) transpose(const __grid_constant__ Work work) {
  await_turn();
  __shared__ uint4 tile[side][chunks];
  const auto across = static_cast<unsigned>(ceil_div(work.columns, side));
  const int64_t first_row = int64_t{blockIdx.x / across} * side;
  const int64_t first_column = int64_t{blockIdx.x % across} * side;
  const int near = static_cast<int>(threadIdx.x % chunks),
            far = static_cast<int>(threadIdx.x / chunks);

  unsigned words[4][4];
  float factors[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int64_t row = first_row + int64_t{4} * far + i,
                  column = first_column + int64_t{near} * chunk;
    const bool is_inside = row < work.rows && column < work.columns;
    const uint4 bytes =
        is_inside ? *reinterpret_cast<const uint4*>(work.x + row * work.columns + column) : uint4{};
    memcpy(words[i], &bytes, chunk);
    factors[i] = is_inside && work.scales != nullptr ? work.scales[row] : 0;
  }
  if (work.scales != nullptr) {
    const float inverse = 1 / *work.largest;
#pragma unroll
    for (int i = 0; i < 16; ++i)
      words[i / 4][i % 4] = scaled<format>(words[i / 4][i % 4], factors[i / 4] * inverse);
  }
#pragma unroll
  for (int j = 0; j < chunk; ++j) {
    const unsigned pick = j % 4 * 0x11 + 0x40;
    const unsigned word = __byte_perm(__byte_perm(words[0][j / 4], words[1][j / 4], pick),
                                      __byte_perm(words[2][j / 4], words[3][j / 4], pick), 0x5410);
    reinterpret_cast<unsigned*>(tile[near * chunk + j])[far ^ (4 * near)] = word;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int line = far + i * side / 4;
    const int64_t column = first_column + line, row = first_row + int64_t{near} * chunk;
    if (column < work.columns && row < work.padded_rows)
      *reinterpret_cast<uint4*>(work.out + column * work.padded_rows + row) =
          tile[line][near ^ (line / chunk)];
  }
}

void run(const call::Fp8Transpose& call) {
  const Work work{call.x.data<uint8_t>(),
                  call.out.data<uint8_t>(),
                  call.scales.data<float>(),
                  call.largest.data<float>(),
                  call.x.size(0),
                  call.x.size(1),
                  call.out.size(1)};
  launch(context(call.x.device()), call.is_e5m2 ? transpose<__NV_E5M2> : transpose<__NV_E4M3>,
         ceil_div(work.rows, side) * ceil_div(work.columns, side), block_threads, work);
}

const char* declines(const call::Fp8Transpose& call) {
  return fp8_problem(context(call.x.device()).architecture);
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Fp8Transpose>() = {run, declines};
});

}  // namespace reel::cuda
