#pragma once

#include "support/host.hpp"
#include "support/test.hpp"

namespace test {

struct OpCase {
  TensorFunction op;
  Reference reference;
  /// Each item has a shape for each input.
  std::vector<std::vector<Shape>> shapes;
  double low = -2, high = 2;  // of the inputs
};

/// For each floating type and for contiguous, transposed, stepped, flipped and shifted inputs:
/// checks the values against the reference, and the gradients against those in float64. Where the
/// inputs are small, checks float64's first and second derivatives against finite differences.
void check_op(const OpCase& row);

}  // namespace test
