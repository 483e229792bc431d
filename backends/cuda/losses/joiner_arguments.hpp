// What the joiner's kernels share. NVRTC compiles this file too.
#pragma once

namespace reel::cuda {

/// A cell that counts, which is a row of the matmuls. One past the last has a `cell` of -1.
struct alignas(16) PackedCell {
  long long cell;
  int frame, label;  // the frame is numbered over the batch
};

/// A tile's largest logit of a class, and the sum of exp(logit - that).
struct alignas(8) PartialNorm {
  float peak, total;
};

/// The arrays of rows are those of one chunk.
struct JoinerArguments {
  PackedCell* cells;  // [rows]
  void* hidden;       // [rows, width]. A value that is dropped is -0. The gradient replaces it.
  // For the forward:
  PartialNorm* partial;  // [tiles across, rows]
  float* chosen;         // [arcs, rows]: their logits
  // For the gradient, which in 16 bits is counted in units of `unit`:
  void* slopes;      // [rows, pitch]: of the logits
  float* bias_sums;  // [warps of the matmul, pitch]
  float* unit;
  float* norms;  // cells [2]: the logarithms of the classes' and the durations' sums
  const float *shares, *upstream;
  int rows, width, pitch, time, classes, arcs, blank;
  float kept;  // 1 - dropout
  bool is_relu;
};

}  // namespace reel::cuda
