#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/nn/feed_forward.hpp>

namespace reel::nn {

GatedFeedForward::GatedFeedForward(int64_t width, int64_t inner,
                                   const GatedFeedForwardOptions& options)
    : gate_proj(width, inner, {options.bias}),
      up_proj(width, inner, {options.bias}),
      down_proj(inner, width, {options.bias}),
      activation(options.activation) {
  if (activation == nullptr) fail("GatedFeedForward: there is no activation");
}

// Two matmuls this wide each fill a GPU, so joining their weights would only add a copy.
Tensor GatedFeedForward::operator()(const Tensor& x) const {
  const Tensor input = Autocast::lowered(x);
  const Tensor gate = gate_proj(input);
  const Tensor up = up_proj(input);
  return down_proj(activation(gate) * up);
}

void GatedFeedForward::visit(Visitor& v) {
  v("gate_proj", gate_proj);
  v("up_proj", up_proj);
  v("down_proj", down_proj);
}

}  // namespace reel::nn
