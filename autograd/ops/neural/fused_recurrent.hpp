// An LSTM or GRU layer whose recursion is one kernel. It has no second derivative.
#pragma once

#include <reel/autograd/recurrent.hpp>

namespace reel::detail {

/// As `recurrent`, whose checks have passed, and with zeros in x's padding. The output is not
/// defined if the device has no kernel for it.
RecurrentResult fused_recurrent(Cell cell, const Tensor& x,
                                const std::vector<RecurrentWeights>& directions,
                                const Tensor& lengths, const RecurrentState& initial);

}  // namespace reel::detail
