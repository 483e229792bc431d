#pragma once

#include <reel/autograd/tensor.hpp>

namespace reel {

/// Gives the last axis a mean of 0 and a variance of 1, then multiplies by `weight` and adds
/// `bias`, which have that axis's size and need not be defined.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

/// x over its Euclidean norm along an axis, or over `eps` if that is larger.
Tensor normalize(const Tensor& x, int axis = -1, double eps = 1e-12);
/// The cosine of the angle between a and b along an axis, after they are broadcast together.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, int axis = -1, double eps = 1e-8);

/// A row that is all -inf gives zeros, and a finite gradient.
Tensor softmax(const Tensor& x, int axis = -1);
/// A row that is all -inf stays so, with a finite gradient.
Tensor log_softmax(const Tensor& x, int axis = -1);

}  // namespace reel
