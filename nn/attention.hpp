#pragma once

#include <reel/autograd/attention.hpp>
#include <reel/nn/layers.hpp>

namespace reel::nn {

/// Which keys a query may see. `AttentionOptions` describes each. A boolean mask is true where a
/// query may look, which is the opposite of `torch.nn.MultiheadAttention`'s.
struct Masks {
  Tensor mask{};
  Tensor lengths{};
  bool causal = false;
  Tensor bias{}, query_lengths{}, segments{};
  Window window{};
};

struct MultiheadOptions {
  /// Of the attention weights.
  double dropout = 0;
  bool bias = true;
  /// The widths of the keys and of the values. 0 is the queries' width.
  int64_t kdim = 0, vdim = 0;
  /// If set, queries and keys are turned by their positions.
  std::optional<RotaryOptions> rotary{};
};

/// As PyTorch's with `batch_first`: [batch, time, width] to the same.
struct REEL_API MultiheadAttention {
  MultiheadAttention(int64_t width, int64_t heads, const MultiheadOptions& options = {});

  /// Self-attention.
  Tensor operator()(const Tensor& x, const Masks& masks = {}) const;
  /// Cross-attention, with both keys and values from `memory`.
  Tensor operator()(const Tensor& x, const Tensor& memory, const Masks& masks = {}) const {
    return (*this)(x, memory, memory, masks);
  }
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const Masks& masks = {}) const;
  void visit(Visitor& v);

  /// The three projections in one, unless their widths differ.
  Parameter in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias;
  Linear out_proj;
  int64_t heads;
  Dropout dropout;
  std::optional<RotaryOptions> rotary;

 private:
  Tensor attend(std::vector<Tensor> projected, const Masks& masks) const;
};

}  // namespace reel::nn
