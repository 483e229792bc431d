#pragma once

#include <reel/autograd/tensor.hpp>

namespace reel {

/// NumPy's matrix product: [..., m, k] by [..., k, n], with the leading axes broadcast. A tensor
/// with one axis is a row on the left and a column on the right.
REEL_API Tensor matmul(const Tensor& left, const Tensor& right);

/// The sum of the products of two vectors of one size.
REEL_API Tensor dot(const Tensor& a, const Tensor& b);
/// [m] and [n] to [m, n].
REEL_API Tensor outer(const Tensor& a, const Tensor& b);
/// The cross product along an axis of size 3. The others are broadcast.
REEL_API Tensor cross(const Tensor& a, const Tensor& b, int axis = -1);
/// The Kronecker product: b, times each element of a.
REEL_API Tensor kron(const Tensor& a, const Tensor& b);

/// x [..., in] times the transpose of `weight` [out, in], plus `bias` [out] if it is defined.
REEL_API Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

namespace detail {
void check_linear(const char* who, const Tensor& x, const Tensor& weight, const Tensor& bias);
}

}  // namespace reel
