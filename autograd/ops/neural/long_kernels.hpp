// cuDNN's quick engines take up to 32 taps on an axis, and it is 40 times slower past that. So a
// longer 1-D convolution takes several frames as one, with all their channels and fewer taps.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/core/dispatch/calls/neural.hpp>

namespace reel::detail {

/// The output, without a bias, of that `shape`. Not defined where this would not be quicker.
Tensor convolve_long_kernel(const Tensor& x, const Tensor& weight,
                            const call::Convolution& settings, const Shape& shape);

}  // namespace reel::detail
