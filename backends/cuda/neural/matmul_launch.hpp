// Launches the kernel of matmul_kernel.cuh.
#pragma once

#include <reel/backends/cuda/codegen/runtime_kernel.hpp>
#include <reel/backends/cuda/neural/matmul_arguments.hpp>
#include <reel/core/dispatch/calls/neural.hpp>

namespace reel::cuda {

/// A cluster's two blocks take a pair of tiles, one below the other.
inline constexpr int64_t pair_rows = int64_t{MatmulArguments::cluster} * MatmulArguments::tile_rows;

int64_t pairs_down(const call::Matmul& call);
int64_t pairs_of(const call::Matmul& call);
inline int64_t pairs_at_once(const Context& gpu) {
  return gpu.multiprocessors / MatmulArguments::cluster;
}

/// Why the kernel cannot multiply these operands, or null.
const char* unfit_for_tiles(const call::Matmul& call);

/// `more` is the kernel's second argument. One pair of matrices that is added to a float32 `out` in
/// place may share out its terms among several samples of `out`.
void launch_matmul(const RuntimeKernel& kernel, const call::Matmul& call, const void* more);

}  // namespace reel::cuda
