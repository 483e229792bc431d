// Rearranging [batch, sizes..., channels], with 1 to 3 sizes. Channels keep PyTorch's order.
#pragma once

#include <reel/autograd/per_axis.hpp>
#include <reel/autograd/tensor.hpp>

namespace reel {

/// Each size grows by the factor, and there are so many times fewer channels.
REEL_API Tensor pixel_shuffle(const Tensor& x, int64_t factor);
REEL_API Tensor pixel_unshuffle(const Tensor& x, int64_t factor);

struct PatchOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;  // zeros, on both sides
  PerAxis dilation = 1;
};

/// What a convolution sees at each position, as [batch, positions, channels * kernel...].
REEL_API Tensor unfold_patches(const Tensor& x, const PerAxis& kernel,
                               const PatchOptions& options = {});
/// Its adjoint, which adds the patches up into [batch, sizes..., channels].
REEL_API Tensor fold_patches(const Tensor& patches, const Dims& sizes, const PerAxis& kernel,
                             const PatchOptions& options = {});

}  // namespace reel
