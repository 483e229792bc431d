// Attention with a layer for each projection, under the names that `transformers` gives them.
#pragma once

#include <reel/autograd/attention.hpp>
#include <reel/nn/key_value_cache.hpp>
#include <reel/nn/layers.hpp>

namespace reel::nn {

struct GroupedQueryOptions {
  /// The heads of keys and values, each serving a group of the queries' heads. 0 is one for each.
  int64_t kv_heads = 0;
  /// Of the attention weights.
  double dropout = 0;
  /// Whether the projections have biases, and if so whether that of the keys has one.
  bool bias = true, key_bias = true;
  /// If set, queries and keys are turned by their positions.
  std::optional<RotaryOptions> rotary{};
  /// The name of `o_proj` in weight files.
  std::string output_name = "o_proj";
};

/// [batch, time, width] to the same. Its own dropout takes the place of that in a call's options.
struct REEL_API GroupedQueryAttention {
  GroupedQueryAttention(int64_t width, int64_t heads, const GroupedQueryOptions& options = {});

  /// Self-attention.
  Tensor operator()(const Tensor& x, const AttentionOptions& options = {}) const;
  /// Cross-attention, with keys and values from `memory` [batch, any time, width].
  Tensor operator()(const Tensor& x, const Tensor& memory,
                    const AttentionOptions& options = {}) const;
  /// Causal self-attention of new tokens, the first at `position`, to these and those in the cache.
  Tensor operator()(const Tensor& x, KeyValueCache& cache, const Operand& position,
                    const AttentionOptions& options = {}) const;
  /// All that follows the three projections, each of which is [batch, time, its heads * size].
  Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v, AttentionOptions options) const;
  void visit(Visitor& v);

  int64_t head_size;
  Linear q_proj, k_proj, v_proj, o_proj;
  Dropout dropout;
  std::optional<RotaryOptions> rotary;
  std::string output_name;
};

/// Self-attention whose scores also depend on the distance from key to query, as in Transformer-XL
/// (Dai and others, 2019): ((q + bias_u) . k + (q + bias_v) . relative_k_proj(distance)) * scale.
struct REEL_API RelativeAttention {
  RelativeAttention(int64_t width, int64_t heads, const GroupedQueryOptions& options = {});

  /// `distances` is `relative_positions` of x's time and width, which all layers can share.
  Tensor operator()(const Tensor& x, const Tensor& distances, AttentionOptions options = {}) const;
  void visit(Visitor& v);

  GroupedQueryAttention content;
  Linear relative_k_proj;
  /// [heads, head size].
  Parameter bias_u, bias_v;
};

/// float32 [2 * time - 1 or a few more, width]: row r has the sinusoids of distance time - 1 - r.
REEL_API Tensor relative_positions(int64_t time, int64_t width, Device device = {});

}  // namespace reel::nn
