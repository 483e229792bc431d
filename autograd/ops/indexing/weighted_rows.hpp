#pragma once

#include <reel/autograd/tensor.hpp>

namespace reel::detail {

/// The sum over k of rows [k, ..., width] times weights [k, ...]. A weight of 0 hides even NaN.
Tensor weighted_rows(const Tensor& rows, const Tensor& weights);

}  // namespace reel::detail
