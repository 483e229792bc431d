// Derivatives of whole functions. Under an enclosing `Tape` they can be differentiated again.
#pragma once

#include <reel/autograd/gradcheck.hpp>

namespace reel {

struct ValueAndTangent {
  Tensor value, tangent;
};

/// Forward mode: f's value, and its derivative as the inputs move along their `tangents`. An input
/// whose tangent is not defined stays still. It differentiates the backward pass, so f needs a
/// second derivative, and takes about twice as long as a gradient.
REEL_API ValueAndTangent jvp(const TensorFunction& f, const std::vector<Tensor>& inputs,
                             const std::vector<Tensor>& tangents);

/// With the axes of f(x), and then those of x. It takes a backward pass for each element of f(x).
REEL_API Tensor jacobian(const TensorFunction& f, const Tensor& x);
/// With the axes of x twice, for an f that gives one number.
REEL_API Tensor hessian(const TensorFunction& f, const Tensor& x);

}  // namespace reel
