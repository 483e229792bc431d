// The targets and lengths of the losses over sequences. The checks run on the device, and since a
// GPU goes on after a fault, they return values that are safe.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/core/dispatch/fault.hpp>
#include <reel/losses/reduction.hpp>

namespace reel::losses {

/// int64 [batch, 1], with 0 for a bad length.
Tensor checked_lengths(const char* who, Fault::Kind kind, const Array& lengths, int64_t limit);

/// int64 [batch, labels], with the blank for a bad label, and past the checked `lengths`.
Tensor checked_labels(const char* who, const Array& targets, const Tensor& lengths, int64_t classes,
                      int64_t blank);

Tensor reduced_over_samples(Tensor losses, const Array& target_lengths, Reduction reduction);

}  // namespace reel::losses
