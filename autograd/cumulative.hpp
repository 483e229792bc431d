// Running totals along an axis. Their types are those of the reductions.
#pragma once

#include <reel/autograd/reductions.hpp>

namespace reel {

Tensor cumsum(const Tensor& x, int axis);
/// The gradient is exact at zeros.
Tensor cumprod(const Tensor& x, int axis);
/// log(cumsum(exp(x))), without overflow.
Tensor logcumsumexp(const Tensor& x, int axis);
/// Of tied elements, the last.
ValuesAndIndices cummax(const Tensor& x, int axis);
ValuesAndIndices cummin(const Tensor& x, int axis);

/// Each element less the one before it, so the axis is one shorter.
Tensor diff(const Tensor& x, int axis = -1);

}  // namespace reel
