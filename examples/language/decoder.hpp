// A decoder-only language model of Llama's kind or GPT-2's, under Llama's names.
#pragma once

#include <reel/reel.hpp>
#include <variant>

namespace example {

using namespace reel;

struct Sizes {
  bool is_gpt2;  // with learnt positions, layer norms, and a feed-forward layer without a gate
  int64_t words, positions, width, inner, layers, heads, kv_heads, head_size;
  double eps;
  bool is_tied, has_qkv_bias, has_output_bias, has_mlp_bias;
  std::optional<RotaryOptions> rotary{};
  Window window{};
};

struct Norm {
  std::variant<nn::LayerNorm, nn::RMSNorm> layer;

  explicit Norm(const Sizes& s) : layer(nn::LayerNorm(s.width, {.eps = s.eps})) {
    if (!s.is_gpt2) layer = nn::RMSNorm(s.width, {.eps = s.eps});
  }
  Tensor operator()(const Tensor& x) const {
    return std::visit([&](const auto& norm) { return norm(x); }, layer);
  }
  void visit(nn::Visitor& v) {
    std::visit([&](auto& norm) { norm.visit(v); }, layer);
  }
};

struct Layer {
  Norm attention_norm, mlp_norm;
  nn::GroupedQueryAttention attention;
  std::optional<nn::Linear> gate;
  nn::Linear up, down;

  explicit Layer(const Sizes& s)
      : attention_norm(s),
        mlp_norm(s),
        attention(s.heads * s.head_size, s.heads, {.kv_heads = s.kv_heads, .rotary = s.rotary}),
        up(s.width, s.inner, {s.has_mlp_bias}),
        down(s.inner, s.width, {s.has_mlp_bias}) {
    // The heads together need not have the model's width.
    for (nn::Linear* each : {&attention.q_proj, &attention.k_proj, &attention.v_proj})
      *each = nn::Linear(s.width, each->weight.size(0), {s.has_qkv_bias});
    attention.o_proj = nn::Linear(s.heads * s.head_size, s.width, {s.has_output_bias});
    if (!s.is_gpt2) gate = nn::Linear(s.width, s.inner, {s.has_mlp_bias});
  }

  // `how` is what the attention takes after its input.
  Tensor operator()(Tensor x, auto&&... how) const {
    x += attention(attention_norm(x), how...);
    const Tensor h = Autocast::lowered(mlp_norm(x));
    return x + down(gate ? silu((*gate)(h)) * up(h) : gelu_tanh(up(h)));
  }

  void visit(nn::Visitor& v) {
    v("input_layernorm", attention_norm);
    v("self_attn", attention);
    v("post_attention_layernorm", mlp_norm);
    v("mlp.gate_proj", gate);
    v("mlp.up_proj", up);
    v("mlp.down_proj", down);
  }
};

struct Decoder {
  Sizes sizes;
  nn::Embedding tokens;
  std::optional<nn::Embedding> positions;
  std::vector<Layer> layers;
  Norm norm;
  Parameter head;  // unless it is tied

  explicit Decoder(const Sizes& s) : sizes(s), tokens(s.words, s.width), norm(s) {
    if (s.is_gpt2) positions.emplace(s.positions, s.width);
    for (int64_t i = 0; i < s.layers; ++i) layers.emplace_back(s);
    if (!s.is_tied) head = Parameter(tokens.weight.value());
  }

  Tensor embed(const Tensor& ids, const Tensor& places) const {
    return positions ? tokens(ids) + (*positions)(places) : tokens(ids);
  }
  Tensor table() const { return sizes.is_tied ? tokens.weight : head; }

  // All are [batch, time]. A row holds several texts, which `segments` keeps apart.
  Tensor loss(const Tensor& ids, const Tensor& places, const Tensor& segments,
              const Tensor& targets) const {
    const AttentionOptions sight{.causal = true, .segments = segments, .window = sizes.window};
    Tensor x = embed(ids, places);
    for (const Layer& layer : layers) x = layer(std::move(x), sight);
    return losses::linear_cross_entropy(norm(x), table(), {}, targets);
  }

  // The prompt's likeliest next `count` tokens, one at a time.
  std::vector<int32_t> generate(const std::vector<int32_t>& prompt, int64_t count) const {
    const Device device = tokens.weight.device();
    const Autocast precision(device.is_cuda() ? DType::bfloat16 : DType::float32);
    std::vector<nn::KeyValueCache> caches;
    caches.reserve(layers.size());
    for (size_t i = 0; i < layers.size(); ++i)
      caches.emplace_back(1, sizes.kv_heads, std::ssize(prompt) + count, sizes.head_size,
                          TensorOptions{Autocast::type(), device});
    auto next = compile([&](const Tensor& ids, const Tensor& first) {
      Tensor x = embed(ids, arange(ids.size(0), device) + first).unsqueeze(0);
      for (size_t i = 0; i < layers.size(); ++i)
        x = layers[i](std::move(x), caches[i], first, AttentionOptions{.window = sizes.window});
      return argmax(linear(norm(x.select(1, -1)), table()), 1);
    });
    std::vector<int32_t> written;
    Tensor ids = tensor(prompt, device).to(DType::int64);
    for (int64_t place = 0; std::ssize(written) < count;) {
      const int64_t first = std::exchange(place, place + ids.size(0));
      ids = next(ids, full({}, first, {DType::int64, device}));
      written.push_back(ids.item<int32_t>());
    }
    return written;
  }

  void visit(nn::Visitor& v) {
    v("model.embed_tokens", tokens);
    v("model.embed_positions", positions);
    v("model.layers", layers);
    v("model.norm", norm);
    v("lm_head.weight", head);
  }
};

}  // namespace example
