// Channels come last in the input and the result: [batch, sizes..., channels], with 1 to 3 sizes.
// The weight is as in PyTorch, and the bias, [out], need not be defined.
#pragma once

#include <reel/autograd/per_axis.hpp>
#include <reel/autograd/tensor.hpp>

namespace reel {

/// As a padding, it keeps the input's sizes, at a stride of 1. An odd zero goes at the end.
inline constexpr int64_t same = INT64_MIN;

struct ConvOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;  // zeros, on both sides; or `same`
  PerAxis dilation = 1;
  int64_t groups = 1;
};

// The weight is [out, in / groups, kernel...].
REEL_API Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                       const ConvOptions& options = {});
REEL_API Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                       const ConvOptions& options = {});
REEL_API Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                       const ConvOptions& options = {});

struct ConvTransposeOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;         // taken from both sides of the result
  PerAxis output_padding = 0;  // added to its end; below the stride or the dilation
  PerAxis dilation = 1;
  int64_t groups = 1;
};

// The adjoints of those. The weight is [in, out / groups, kernel...].
REEL_API Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                 const ConvTransposeOptions& options = {});
REEL_API Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                 const ConvTransposeOptions& options = {});
REEL_API Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                 const ConvTransposeOptions& options = {});

}  // namespace reel
