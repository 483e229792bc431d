// Activations, as PyTorch defines them. All but `relu` give float32 for integers and booleans.
#pragma once

#include <reel/autograd/operand.hpp>

namespace reel {

Tensor relu(Tensor x);
Tensor relu6(Tensor x);
Tensor leaky_relu(Tensor x, double negative_slope = 0.01);
/// With a learnt slope, which is broadcast.
Tensor prelu(const Tensor& x, const Tensor& negative_slope);
Tensor elu(Tensor x, double alpha = 1);
Tensor selu(Tensor x);
/// x times the normal distribution function of x.
Tensor gelu(Tensor x);
/// The approximation of `gelu` by tanh, as in GPT-2.
Tensor gelu_tanh(Tensor x);
Tensor sigmoid(Tensor x);
Tensor logsigmoid(Tensor x);
/// x * sigmoid(x)
Tensor silu(Tensor x);
/// log(1 + exp(beta * x)) / beta
Tensor softplus(Tensor x, double beta = 1);
/// x * tanh(softplus(x))
Tensor mish(Tensor x);
/// x / (1 + |x|)
Tensor softsign(Tensor x);
Tensor hardtanh(Tensor x, double low = -1, double high = 1);
Tensor hardsigmoid(Tensor x);
Tensor hardswish(Tensor x);
/// The first half of an axis times the sigmoid of its second half.
Tensor glu(const Tensor& x, int axis = -1);

/// Zeroes each element with that probability, and scales the others so that the mean is kept.
Tensor dropout(Tensor x, double probability);

}  // namespace reel
