// Runs a generated program on the tiles of matmul_kernel.cuh.
#pragma once

#include <reel/backends/cuda/neural/matmul_kernel.cuh>

namespace reel::cuda::matmul {

// A warp takes every fourth row, and fetches the program's other inputs some rows ahead.
template <class F, class Body>
__device__ void run_program(const Arguments& a, const MapArguments& map, const Product& product) {
  constexpr int warps = Arguments::parts, rows = Arguments::tile_rows / warps;
  const int warp = threadIdx.x % group_threads / 32, lane = threadIdx.x % 32;
  const Walk& at = product.at;
  const auto place_of = [&](int i, int column) -> Place<unsigned, F::rank> {
    const int row = at.row + i * warps + warp;
    const bool live = row < a.rows && column < a.columns;
    return {map, live ? static_cast<unsigned>(at.sample * a.rows + row) : 0, live ? column : 0,
            live};
  };
  const int column = at.column + 8 * lane;
  const auto place = [&](int i) { return place_of(i, column); };
  typename Body::template Inputs<8> next[F::ahead];
  Body::template fetch<true>(next[0], place(0));
#pragma unroll
  for (int k = F::ahead - 1; k >= 0; --k) {
    next[k] = next[0];
    Body::template fetch<false>(next[k], place(k));
  }
  Body::prefetch(next[0], place_of(lane, at.column), a.columns - at.column);
  Sums<8, F::sums> sums;
  product.await();
#pragma unroll 1
  for (int first = 0; first < rows; first += F::ahead) {
    REEL_EACH(k, F::ahead) {
      const int i = first + k;
      auto inputs = next[k];
      if (i + F::ahead < rows) Body::template fetch<false>(next[k], place(i + F::ahead));
      Body::product(inputs).words =
          in_shared<Stored<unsigned, 4>>(product.address(i * warps + warp, lane));
      Body::run(inputs, place(i), sums);
    }
  }
  const long long part =
      (at.sample * at.down * Arguments::cluster + at.row / Arguments::tile_rows) * warps + warp;
  REEL_EACH(k, F::sums) {
    float* to = static_cast<float*>(map.data[F::first_sum + k]) + part * a.columns + column;
    if (column < a.columns)
      *reinterpret_cast<Stored<float, 8>*>(to) = reinterpret_cast<Stored<float, 8>&>(sums.down[k]);
  }
}

}  // namespace reel::cuda::matmul
