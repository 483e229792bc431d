// Average pooling and interpolation over all axes in one kernel.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/core/dispatch/calls/neural.hpp>

namespace reel::detail {

/// A value for each of three spatial axes, from those for the last few.
Dims in_three(Dims values, int64_t neutral);
/// [batch, sizes..., channels] as [batch, depth, height, width, channels].
Array with_three_sizes(Array x);

/// x, which has been checked, resampled to `shape`. `settings` has no arrays. The result is not
/// defined if the device has no kernel for it.
Tensor fused_resample(const char* who, const Tensor& x, const Shape& shape,
                      call::Resample settings);

/// Keys's kernel, for distances up to 2.
Tensor cubic_weights(const Tensor& distance, double a);

}  // namespace reel::detail
