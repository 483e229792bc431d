// Checks of CTC's arguments. Not a public header.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/core/ctc_calls.hpp>

namespace reel::losses {

/// Checks what the host can see: shapes, types and devices. Indices on the CPU are moved to the
/// scores' device.
call::CtcBatch checked_ctc_batch(const Tensor& scores, const Tensor& targets,
                                 const Tensor& input_lengths, const Tensor& target_lengths,
                                 int64_t blank, bool from_logits);

}  // namespace reel::losses
