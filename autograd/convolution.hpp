#pragma once

#include <reel/autograd/tensor.hpp>

namespace reel {

/// One number for every spatial axis, or a list with one for each.
struct PerAxis : Dims {
  template <std::integral T>
  PerAxis(T value) : Dims{value} {}
  PerAxis(std::initializer_list<Entry> values) : Dims(values) {}
};

struct ConvOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;  // zeros, on both sides
  PerAxis dilation = 1;
  int64_t groups = 1;
};

// Channels come last in the input and the result. The weight is as in PyTorch, and the bias, [out],
// need not be defined.

/// x is [batch, time, in], and the weight [out, in / groups, kernel].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
/// x is [batch, height, width, in], and the weight [out, in / groups, kernel height, kernel width].
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

}  // namespace reel
