#pragma once

#include <reel/core/calls.hpp>

namespace reel {

/// One element's AdamW update in float32, for both backends.
class AdamWRule {
 public:
  REEL_SHARED AdamWRule(const double* factors, double beta1, double beta2, double eps)
      : applies(factors[call::AdamW::apply] != 0),
        gradient_scale_(static_cast<float>(factors[call::AdamW::gradient_scale])),
        weight_scale_(static_cast<float>(factors[call::AdamW::weight_scale])),
        step_size_(static_cast<float>(factors[call::AdamW::step_size])),
        square_scale_(static_cast<float>(factors[call::AdamW::square_scale])),
        mean_rate_(static_cast<float>(1 - beta1)),
        square_rate_(static_cast<float>(1 - beta2)),
        eps_(static_cast<float>(eps)) {}

  REEL_SHARED void update(float& weight, float gradient, float& mean, float& square) const {
    const float g = gradient * gradient_scale_;
    const float m = mean + mean_rate_ * (g - mean);
    const float v = square + square_rate_ * (g * g - square);
    mean = m;
    square = v;
    weight =
        weight * weight_scale_ - step_size_ * m / (scalar::math::sqrt(v * square_scale_) + eps_);
  }

  bool applies;

 private:
  float gradient_scale_, weight_scale_, step_size_, square_scale_, mean_rate_, square_rate_, eps_;
};

}  // namespace reel
