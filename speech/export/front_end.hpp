// The host's resampling and `features_of` in tensor operations, so that an exported graph has them.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/speech/features.hpp>

namespace reel::speech {

class GraphFrontEnd {
 public:
  /// For samples at that `rate`.
  GraphFrontEnd(const FeatureSettings& settings, int rate);

  /// From [batch, samples], none of which is padding, to [batch, frames, bands].
  Tensor operator()(const Tensor& samples) const;

 private:
  Tensor resampled(const Tensor& samples) const;
  Tensor band_powers(const Tensor& samples) const;

  FeatureSettings settings_;
  int64_t step_;  // of the samples, for as many new ones as there are `phases_`
  Tensor phases_, window_, waves_, filters_;
};

}  // namespace reel::speech
