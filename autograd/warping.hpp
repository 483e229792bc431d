// Sampling images or volumes at given places. A place is (x, y) or (x, y, z), from the last spatial
// axis to the first, and runs from -1 to 1 across the input.
#pragma once

#include <reel/autograd/pooling.hpp>

namespace reel {

struct GridOptions {
  /// What lies beyond the edges.
  enum class Outside { zeros, border, reflection };
  Interpolation mode = Interpolation::linear;
  Outside outside = Outside::zeros;
  /// Whether -1 and 1 are the centres of the first and last elements, and not their outer edges.
  bool align_corners = false;
};

/// x [batch, sizes..., channels] at `grid` [batch, new sizes..., places], as [batch, new sizes...,
/// channels]. `nearest` takes a half to the even side.
REEL_API Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridOptions& options = {});

/// The grid of those sizes for the affine maps `theta`: [batch, 2, 3], or for volumes [batch, 3,
/// 4].
REEL_API Tensor affine_grid(const Tensor& theta, const Dims& sizes, bool align_corners = false);

}  // namespace reel
