#pragma once

#include <reel/nn/layers.hpp>

namespace reel::nn {

struct GatedFeedForwardOptions {
  /// `silu` makes it SwiGLU, and `gelu` GEGLU.
  Tensor (*activation)(Tensor) = silu;
  bool bias = false;
};

/// down_proj(activation(gate_proj(x)) * up_proj(x)): [..., width] to the same, through `inner`.
struct REEL_API GatedFeedForward {
  GatedFeedForward(int64_t width, int64_t inner, const GatedFeedForwardOptions& options = {});
  Tensor operator()(const Tensor& x) const;
  void visit(Visitor& v);

  Linear gate_proj, up_proj, down_proj;
  Tensor (*activation)(Tensor);
};

}  // namespace reel::nn
