#pragma once

#include <reel/autograd/tensor.hpp>
#include <vector>

namespace reel {

/// result[.., i, ..] = x[.., index[.., i, ..], ..] along `axis`. `index` holds integers from 0,
/// and has x's sizes on the other axes.
Tensor gather(const Tensor& x, int axis, const Tensor& index);

/// A copy of x with source[.., i, ..] added at [.., index[.., i, ..], ..], in order of i. `source`
/// and `index` have one shape, with x's sizes on the other axes.
Tensor scatter_add(const Tensor& x, int axis, const Tensor& index, const Tensor& source);

/// Joins tensors along an axis that they have.
Tensor cat(const std::vector<Tensor>& parts, int axis = 0);
/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& parts, int axis = 0);
/// Views of each position of an axis: the inverse of `stack`.
std::vector<Tensor> unbind(const Tensor& x, int axis = 0);

/// Adds `before` and `after` positions that hold `value` to an axis.
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, Number value = 0);

}  // namespace reel
