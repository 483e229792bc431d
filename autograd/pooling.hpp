// Pooling and resizing. Channels come last: [batch, sizes..., channels], with 1 to 3 sizes, and the
// rank tells how many.
#pragma once

#include <reel/autograd/per_axis.hpp>
#include <reel/autograd/reductions.hpp>

namespace reel {

struct MaxPoolOptions {
  /// By default the kernel's size.
  PerAxis stride{};
  /// On both sides, and at most half of the kernel.
  PerAxis padding = 0;
  PerAxis dilation = 1;
  /// Keeps a last window that runs past the end.
  bool ceil_mode = false;
};

/// NaN if a window has one. The first of tied elements gets the gradient.
REEL_API Tensor max_pool(const Tensor& x, const PerAxis& kernel,
                         const MaxPoolOptions& options = {});
/// With the row-major position of each in its sample, not counting the channels.
REEL_API ValuesAndIndices max_pool_with_indices(const Tensor& x, const PerAxis& kernel,
                                                const MaxPoolOptions& options = {});

struct AvgPoolOptions {
  PerAxis stride{};
  PerAxis padding = 0;
  bool ceil_mode = false;
  /// Whether the padding's zeros count in the mean.
  bool count_include_pad = true;
};

REEL_API Tensor avg_pool(const Tensor& x, const PerAxis& kernel,
                         const AvgPoolOptions& options = {});

// To the given sizes. Output i covers the inputs from floor(i in / out) up to ceil((i + 1) in /
// out).
REEL_API Tensor adaptive_max_pool(const Tensor& x, const PerAxis& sizes);
REEL_API Tensor adaptive_avg_pool(const Tensor& x, const PerAxis& sizes);

enum class Interpolation {
  nearest,  // input floor(i in / out)
  linear,   // along each axis: bilinear for images
  cubic,    // Keys's kernel with a = -0.75
};

struct InterpolateOptions {
  Interpolation mode = Interpolation::nearest;
  /// Whether the centres of the first and last elements line up, and not their outer edges.
  bool align_corners = false;
  /// Widens the kernel where an axis shrinks, as Pillow does. A cubic one then has a = -0.5.
  bool antialias = false;
};

/// Resizes to the given sizes.
REEL_API Tensor interpolate(const Tensor& x, const PerAxis& sizes,
                            const InterpolateOptions& options = {});
/// By one factor, or one for each spatial axis. The sizes are rounded down.
REEL_API Tensor interpolate_by(const Tensor& x, const std::vector<double>& factors,
                               const InterpolateOptions& options = {});

namespace detail {
/// The number of sizes between the batch and the channels. Throws, naming `who`, for a bad input.
REEL_API int spatial_axes(const char* who, const Tensor& x);
}  // namespace detail

}  // namespace reel
