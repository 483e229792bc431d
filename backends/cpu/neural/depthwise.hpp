#pragma once

#include <reel/core/dispatch/calls/neural.hpp>

namespace reel::cpu {

/// Whether the next takes this pass. In 2-D it takes only the weight's gradient, where oneDNN is
/// slow.
inline bool suits_depthwise(const call::Convolution& call) {
  return call.is_depthwise() &&
         (call.x.rank() == 3 || call.pass == call::Convolution::Pass::weight_gradient);
}
void convolve_depthwise(const call::Convolution& call);

}  // namespace reel::cpu
