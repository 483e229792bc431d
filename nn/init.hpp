// Initialisers, as PyTorch's. Each overwrites a parameter, and does nothing to one that is not
// defined. A weight is [outputs, inputs, kernel...], and its fans count the kernel.
#pragma once

#include <reel/autograd/parameter.hpp>

namespace reel::nn::init {

/// While it is in scope on this thread, layers start as zeros and draw no random numbers. That
/// saves seconds for a large model whose weights are about to be loaded.
class REEL_API Skip {
 public:
  Skip();
  Skip(const Skip&) = delete;
  Skip& operator=(const Skip&) = delete;
  ~Skip();

  static bool is_active();
};

REEL_API void constant(Parameter& weight, double value);
REEL_API void uniform(Parameter& weight, double low = 0, double high = 1);
REEL_API void normal(Parameter& weight, double mean = 0, double deviation = 1);
/// A normal distribution cut to [low, high], which must hold at least a hundredth of it.
REEL_API void trunc_normal(Parameter& weight, double mean = 0, double deviation = 1,
                           double low = -2, double high = 2);

/// With a variance of gain^2 * 2 / (fan in + fan out).
REEL_API void xavier_uniform(Parameter& weight, double gain = 1);
REEL_API void xavier_normal(Parameter& weight, double gain = 1);

struct KaimingOptions {
  /// Of the activation that follows: 0 for `relu`, and 1 for none.
  double negative_slope = 0;
  bool fan_out = false;
};

/// With a variance of 2 / (1 + negative_slope^2) / fan in.
REEL_API void kaiming_uniform(Parameter& weight, const KaimingOptions& options = {});
REEL_API void kaiming_normal(Parameter& weight, const KaimingOptions& options = {});

/// As [outputs, all else], its rows or its columns, whichever are fewer, are orthonormal times
/// `gain`.
REEL_API void orthogonal(Parameter& weight, double gain = 1);

}  // namespace reel::nn::init
