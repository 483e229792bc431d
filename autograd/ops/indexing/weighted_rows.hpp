#pragma once

#include <reel/autograd/tensor.hpp>

namespace reel::detail {

/// The sum over k of rows [k, ..., width] times weights [k, ...].
Tensor weighted_rows(const Tensor& rows, const Tensor& weights);

}  // namespace reel::detail
