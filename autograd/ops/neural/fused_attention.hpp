#pragma once

#include <reel/autograd/attention.hpp>

namespace reel::detail {

/// `AttentionOptions`, checked and brought to what both forms of attention work from.
struct AttentionTerms {
  Tensor lengths, query_lengths;
  Array spans;  // as in `call::Attention`
  Tensor mask;  // boolean
  Tensor bias;
  bool is_relative;  // the bias is by distance
  double scale, dropout;
};

/// Not defined if the device has no kernel for it.
Tensor fused_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                       const AttentionTerms& terms);

}  // namespace reel::detail
