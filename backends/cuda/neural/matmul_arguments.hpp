// What the host tells the kernel of matmul_kernel.cuh. NVRTC compiles this file too.
#pragma once

namespace reel::cuda {

struct MatmulArguments {
  static constexpr int tile_rows = 128, tile_columns = 256, cluster = 2, threads = 512;
  static constexpr int slots = 3, slot_bytes = 48 << 10, result_bytes = 64 << 10;
  static constexpr int shared_bytes = slots * slot_bytes + result_bytes + 1024 + 128;
  /// Each tile leaves so many parts of each sum of its program.
  static constexpr int parts = 4;

  struct alignas(64) TensorMap {
    unsigned long long opaque[16];
  };
  TensorMap a, b;
  const void* bias;
  const float* addend;  // these two are for a result in float32, which has no program
  float* out;
  const long long *row_limit, *term_limit;
  int batch, rows, columns, terms;
  bool
      splits_terms;  // a and b are one pair, and each sample of the result has a share of its terms
};

}  // namespace reel::cuda
