#pragma once

#include <reel/autograd/attention.hpp>
#include <reel/autograd/creation.hpp>

namespace reel::nn {

/// The keys and values of one attention layer, for generating a few tokens at a time. They are
/// written in place, so a compiled step that takes the position copies nothing, and compiles once.
class REEL_API KeyValueCache {
 public:
  /// `heads` counts those of the keys. The type is that in which attention runs: float32 is
  /// quickest on the CPU, and 16 bits on a GPU.
  KeyValueCache(int64_t batch, int64_t heads, int64_t slots, int64_t size,
                TensorOptions options = {});

  /// Stores k and v, [batch, heads, count, size], in the slots from `position` on, and gives the
  /// causal attention of q to all slots up to those. The position is a number, or an integer
  /// tensor, [] or [batch]. It sets the options' `causal`, `offset` and `lengths`. There is no
  /// gradient.
  Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v, const Operand& position,
                AttentionOptions options = {});

  /// [batch, heads, slots, size]. Assign to them to reorder the samples, as beam search does.
  Parameter keys, values;
};

}  // namespace reel::nn
