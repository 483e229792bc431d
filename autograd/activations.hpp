// Activations, as PyTorch defines them. All but `relu` give float32 for integers and booleans.
#pragma once

#include <reel/autograd/operand.hpp>

namespace reel {

REEL_API Tensor relu(Tensor x);
REEL_API Tensor relu6(Tensor x);
REEL_API Tensor leaky_relu(Tensor x, double negative_slope = 0.01);
/// With a learnt slope, which is broadcast.
REEL_API Tensor prelu(const Tensor& x, const Tensor& negative_slope);
REEL_API Tensor elu(Tensor x, double alpha = 1);
REEL_API Tensor selu(Tensor x);
/// x times the normal distribution function of x.
REEL_API Tensor gelu(Tensor x);
/// The approximation of `gelu` by tanh, as in GPT-2.
REEL_API Tensor gelu_tanh(Tensor x);
REEL_API Tensor sigmoid(Tensor x);
REEL_API Tensor logsigmoid(Tensor x);
/// x * sigmoid(x)
REEL_API Tensor silu(Tensor x);
/// log(1 + exp(beta * x)) / beta
REEL_API Tensor softplus(Tensor x, double beta = 1);
/// x * tanh(softplus(x))
REEL_API Tensor mish(Tensor x);
/// x / (1 + |x|)
REEL_API Tensor softsign(Tensor x);
REEL_API Tensor hardtanh(Tensor x, double low = -1, double high = 1);
REEL_API Tensor hardsigmoid(Tensor x);
REEL_API Tensor hardswish(Tensor x);
/// The first half of an axis times the sigmoid of its second half.
REEL_API Tensor glu(const Tensor& x, int axis = -1);

/// Zeroes each element with that probability, and scales the others so that the mean is kept.
REEL_API Tensor dropout(Tensor x, double probability);
/// The same for whole channels of each sample of [batch, sizes..., channels].
REEL_API Tensor dropout2d(const Tensor& x, double probability);

}  // namespace reel
