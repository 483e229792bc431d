#pragma once

#include <reel/autograd/tensor.hpp>

namespace reel::detail {

/// Whether `Autocast` asks for FP8, and this layer gains by it. Throws if the GPU has none.
bool takes_fp8(const Tensor& x, const Tensor& weight, const Tensor& bias);

/// For an x of `Autocast`'s type.
Tensor fp8_linear(const Tensor& x, const Tensor& weight, const Tensor& bias);

}  // namespace reel::detail
