// T5 without dropout. Its twin is in peer/models/t5.py.
#pragma once

#include <cmath>
#include <reel/reel.hpp>

namespace bench {

using namespace reel;

/// RMSNorm, written out.
struct T5Norm {
  explicit T5Norm(int64_t width) : weight(ones({width})) {}
  Tensor operator()(const Tensor& x) const {
    return weight * x * rsqrt(mean(square(x), -1, true) + 1e-6);
  }
  void visit(nn::Visitor& v) { v("weight", weight); }

  Parameter weight;
};

/// [length, length]: which of 32 buckets holds the distance from each query to each key. Short
/// distances have one each, and the others share by their logarithm, up to 128.
inline Tensor t5_buckets(int64_t length, bool causal, Device device) {
  const Tensor ahead = arange(length, device) - arange(length, device).unsqueeze(1);
  const Tensor distance = causal ? clamp_min(-ahead, 0) : abs(ahead);
  const int exact = causal ? 16 : 8;
  const Tensor steps =
      log2(clamp_min(distance, exact) / exact) * (exact / std::log2(128.0 / exact));
  const Tensor bucket =
      where(distance < exact, distance, clamp_max(exact + steps.to(DType::int64), 2 * exact - 1));
  return causal ? bucket : bucket + 16 * (ahead > 0);
}

struct T5Block {
  T5Block(int64_t width, bool decoder)
      : norm(width),
        attention(width, width / 64, {.bias = false}),
        mlp(T5Norm(width), nn::Linear(width, 4 * width, {.bias = false}), relu,
            nn::Linear(4 * width, width, {.bias = false})) {
    if (!decoder) return;
    cross_norm.emplace(width);
    cross = nn::GroupedQueryAttention(width, width / 64, {.bias = false});
  }

  Tensor operator()(Tensor x, const Tensor& bias, const Tensor& memory) const {
    x += attention(norm(x), {.causal = cross.has_value(), .scale = 1, .bias = bias});
    if (cross && cross_norm) x += (*cross)((*cross_norm)(x), memory, {.scale = 1});
    return x + mlp(x);
  }

  void visit(nn::Visitor& v) {
    v("norm", norm);
    v("attention", attention);
    v("cross_norm", cross_norm);
    v("cross", cross);
    v("mlp", mlp);
  }

  T5Norm norm;
  nn::GroupedQueryAttention attention;
  std::optional<T5Norm> cross_norm;
  std::optional<nn::GroupedQueryAttention> cross;
  nn::Sequential mlp;
};

struct T5Stack {
  T5Stack(int64_t width, int64_t depth, bool decoder) : relative(32, width / 64), norm(width) {
    for (int64_t i = 0; i < depth; ++i) blocks.emplace_back(width, decoder);
  }

  Tensor operator()(Tensor x, const Tensor& memory = {}) const {
    const Tensor buckets = t5_buckets(x.size(1), memory.defined(), x.device());
    const Tensor bias = relative(buckets).permute({2, 0, 1});
    for (const T5Block& block : blocks) x = block(x, bias, memory);
    return norm(x);
  }

  void visit(nn::Visitor& v) {
    v("relative", relative);
    v("blocks", blocks);
    v("norm", norm);
  }

  nn::Embedding relative;
  std::vector<T5Block> blocks;
  T5Norm norm;
};

struct T5 {
  T5(int64_t width, int64_t depth, int64_t words)
      : tokens(words, width), encoder(width, depth, false), decoder(width, depth, true) {}

  Tensor loss(const Tensor& source, const Tensor& target, const Tensor& labels) const {
    const Tensor x = decoder(tokens(target), encoder(tokens(source)));
    return losses::cross_entropy(linear(x / std::sqrt(x.size(-1)), tokens.weight), labels);
  }

  void visit(nn::Visitor& v) {
    v("tokens", tokens);
    v("encoder", encoder);
    v("decoder", decoder);
  }

  nn::Embedding tokens;
  T5Stack encoder, decoder;
};

}  // namespace bench
