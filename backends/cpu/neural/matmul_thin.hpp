#pragma once

#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/calls/neural.hpp>

namespace reel::cpu {

/// out = vectors matrix + bias: the call itself, or its transpose if that has fewer rows.
struct ThinMatmul {
  Array vectors, matrix, bias, out;  // each with three axes

  explicit ThinMatmul(const call::Matmul& call);
  /// The floats from one vector to the next in the workspace.
  int64_t padded_inner() const { return round_up(vectors.size(2), 32) + 16; }
};

/// Whether it is of 16-bit floats, and has at most so many rows or columns in its result.
bool is_thin(const call::Matmul& call, int64_t most);
int64_t thin_workspace(const call::Matmul& call);
void multiply_thin(const call::Matmul& call);

}  // namespace reel::cpu
