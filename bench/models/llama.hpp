// `transformers`' LlamaForCausalLM with tied embeddings, under its names.
#pragma once

#include <reel/reel.hpp>

namespace bench {

using namespace reel;

struct LlamaLayer {
  LlamaLayer(int64_t width, int64_t heads)
      : attention(width, heads, {.kv_heads = heads / 4, .bias = false, .rotary = RotaryOptions()}),
        mlp(width, 4 * width),
        attention_norm(width),
        mlp_norm(width) {}

  Tensor operator()(Tensor x) const {
    x += attention(attention_norm(x), {.causal = true});
    return x + mlp(mlp_norm(x));
  }

  void visit(nn::Visitor& v) {
    v("input_layernorm", attention_norm);
    v("self_attn", attention);
    v("post_attention_layernorm", mlp_norm);
    v("mlp", mlp);
  }

  nn::GroupedQueryAttention attention;
  nn::GatedFeedForward mlp;
  nn::RMSNorm attention_norm, mlp_norm;
};

struct Llama {
  Llama(int64_t width, int64_t depth, int64_t heads, int64_t words)
      : tokens(words, width), norm(width) {
    nn::init::normal(tokens.weight, 0, 0.02);
    for (int64_t i = 0; i < depth; ++i) layers.add(LlamaLayer(width, heads));
  }

  Tensor loss(const Tensor& ids, const Tensor& labels) const {
    return losses::cross_entropy(linear(norm(layers(tokens(ids))), tokens.weight), labels);
  }

  void visit(nn::Visitor& v) {
    v("model.embed_tokens", tokens);
    v("model.layers", layers);
    v("model.norm", norm);
  }

  nn::Embedding tokens;
  nn::Sequential layers;
  nn::RMSNorm norm;
};

}  // namespace bench
