#include <algorithm>
#include <array>
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/speech/models/whisper/generation.hpp>

namespace reel::speech {
namespace {

Tensor by_head(const Tensor& x, int64_t size) {
  return x.unflatten(2, {x.size(2) / size, size}).transpose(1, 2);
}

// Over 7 neighbours on the last axis. The rows are short, so this is quicker than sorting tensors.
std::vector<float> mean_of_medians(const Tensor& x) {
  constexpr int64_t width = 7;
  const int64_t rows = x.size(1), frames = x.size(2);
  const std::vector<float> padded =
      pad(x, 2, width / 2, width / 2, PadMode::replicate).to_vector<float>();
  std::vector<float> means(rows * frames);
  for (int64_t row = 0; row < x.size(0) * rows; ++row) {
    for (int64_t t = 0; t < frames; ++t) {
      std::array<float, width> near{};
      std::copy_n(&padded[row * (frames + width - 1) + t], width, near.begin());
      std::ranges::nth_element(near, near.begin() + width / 2);
      means[row % rows * frames + t] += near[width / 2] / static_cast<float>(x.size(0));
    }
  }
  return means;
}

// Dynamic time warping: the column at which the best path through `gains` enters each row.
std::vector<int64_t> entries(const std::vector<float>& gains, int64_t rows, int64_t columns) {
  std::vector<float> totals((rows + 1) * (columns + 1), -INFINITY);
  const auto total = [&](int64_t i, int64_t j) -> float& {
    return totals[(i + 1) * (columns + 1) + j + 1];
  };
  total(-1, -1) = 0;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j)
      total(i, j) = gains[i * columns + j] +
                    std::max({total(i - 1, j - 1), total(i - 1, j), total(i, j - 1)});
  }
  std::vector<int64_t> firsts(rows);
  for (int64_t i = rows - 1, j = columns - 1; i > 0 && j > 0;) {
    firsts[i] = j;
    const float both = total(i - 1, j - 1), above = total(i - 1, j), before = total(i, j - 1);
    if (std::max(both, above) > before) --i;
    if (std::max(both, before) >= above) --j;
    firsts[i] = j;
  }
  return firsts;
}

}  // namespace

// NOLINTBEGIN(bugprone-unchecked-optional-access): a decoder's layers all attend to the encoder
WhisperGeneration::WhisperGeneration(const WhisperDecoder& decoder, const Tensor& encoded,
                                     const std::vector<std::vector<int>>& watched)
    : decoder_(decoder), watched_(watched) {
  for (const WhisperLayer& layer : decoder.layers) {
    const nn::GroupedQueryAttention& cross = *layer.encoder_attn;
    const Tensor keys = by_head(cross.k_proj(encoded), cross.head_size).contiguous();
    memories_.push_back({{keys.size(0), keys.size(1), decoder.embed_positions.weight.size(0),
                          cross.head_size, options_of(keys)},
                         keys,
                         by_head(cross.v_proj(encoded), cross.head_size).contiguous()});
  }
}

Tensor WhisperGeneration::feed(const Tensor& tokens, int64_t position) {
  Tensor x = decoder_.embed_tokens(tokens) +
             decoder_.embed_positions.weight.value().slice(0, position, position + tokens.size(1));
  std::vector<Tensor> queries;
  for (size_t i = 0; i < memories_.size(); ++i) {
    const WhisperLayer& layer = decoder_.layers[i];
    const nn::GroupedQueryAttention& cross = *layer.encoder_attn;
    x += layer.self_attn(layer.self_attn_layer_norm(x), memories_[i].own, position);
    queries.push_back(by_head(cross.q_proj((*layer.encoder_attn_layer_norm)(x)), cross.head_size));
    x += cross.o_proj(
        scaled_dot_product_attention(queries[i], memories_[i].keys, memories_[i].values)
            .transpose(1, 2)
            .flatten(2));
    x += layer.fc2(gelu(layer.fc1(layer.final_layer_norm(x))));
  }
  std::vector<Tensor> watched;
  watched.reserve(watched_.size());
  for (const std::vector<int>& head : watched_)
    watched.push_back(queries[head[0]].select(1, head[1]).select(1, -1));
  if (position == 0) queries_.clear();
  queries_.push_back(stack(watched, 1));
  return linear(decoder_.layer_norm(x.select(1, -1)), decoder_.embed_tokens.weight)
      .to(DType::float32);
}
// NOLINTEND(bugprone-unchecked-optional-access)

// As the original does it: each frame's attention is standardised over the tokens, and smoothed.
std::vector<int64_t> WhisperGeneration::frames_of(int64_t sample, int64_t count,
                                                  int64_t frames) const {
  std::vector<Tensor> queries;
  std::vector<Tensor> keys;
  queries.reserve(count);
  keys.reserve(watched_.size());
  for (int64_t i = 0; i < count; ++i) queries.push_back(queries_[i][sample]);
  for (const std::vector<int>& head : watched_)
    keys.push_back(memories_[head[0]].keys[sample][head[1]].slice(0, 0, frames));
  const Tensor scores = matmul(stack(queries, 1), stack(keys).transpose(1, 2)).to(DType::float32);
  const Tensor weights = softmax(scores / std::sqrt(keys[0].size(1)));
  const Tensor centred = weights - mean(weights, 1, true);
  return entries(mean_of_medians(centred * rsqrt(mean(square(centred), 1, true) + 1e-30)), count,
                 frames);
}

}  // namespace reel::speech
