#include <algorithm>
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/nn/init.hpp>
#include <reel/nn/layers.hpp>

namespace reel::nn {

WeightAndBias WeightAndBias::uniform(const char* who, const Shape& shape,
                                     std::optional<int64_t> biases) {
  checked_count(who, shape);
  const double bound = 1 / std::sqrt(std::max<int64_t>(shape.part(1, shape.size()).product(), 1));
  const auto draw = [bound](const Shape& size) {
    return Parameter(init::Skip::is_active() ? zeros({}).expand(size)
                                             : (2 * rand(size) - 1) * bound);
  };
  return {draw(shape), biases ? draw({*biases}) : Parameter()};
}

void WeightAndBias::visit(Visitor& v) {
  v("weight", weight);
  v("bias", bias);
}

Linear::Linear(int64_t inputs, int64_t outputs, const LinearOptions& options)
    : WeightAndBias(uniform("Linear", {outputs, inputs},
                            options.bias ? std::optional(outputs) : std::nullopt)) {}

Tensor Linear::operator()(const Tensor& x) const {
  if (!lora_a.defined()) return linear(x, weight, bias);
  return linear(x, weight, bias) + linear(linear(x, lora_a) * lora_scale, lora_b);
}

void Linear::visit(Visitor& v) {
  WeightAndBias::visit(v);
  v("lora_A.weight", lora_a);
  v("lora_B.weight", lora_b);
}

std::vector<Tensor> apply_together(const std::vector<const Linear*>& layers, const Tensor& x) {
  // Joining the weights copies them, which on a CPU pays only by sparing sums in the backward.
  const auto is_better_alone = [&](const Linear* each) {
    return each->lora_a.defined() ||
           (x.device().is_cpu() && !Operation("linear", {x, each->weight.value()}).recorded());
  };
  if (std::ranges::any_of(layers, is_better_alone)) {
    std::vector<Tensor> results(layers.size());
    std::ranges::transform(layers, results.begin(), [&](const Linear* each) { return (*each)(x); });
    return results;
  }
  const bool any_bias =
      std::ranges::any_of(layers, [](const Linear* each) { return each->bias.defined(); });
  std::vector<Tensor> weights;
  std::vector<Tensor> biases;
  std::vector<int64_t> sizes;
  for (const Linear* layer : layers) {
    weights.push_back(layer->weight);
    sizes.push_back(layer->weight.size(0));
    if (!any_bias) continue;
    biases.push_back(layer->bias.defined() ? layer->bias.value()
                                           : zeros({sizes.back()}, options_of(weights.back())));
  }
  return split(linear(x, cat(weights), any_bias ? cat(biases) : Tensor()), sizes, -1);
}

Embedding::Embedding(int64_t count, int64_t width, const EmbeddingOptions& options)
    : padding_idx(options.padding_idx), sparse(options.sparse) {
  checked_count("Embedding", {count, width});
  Tensor table = init::Skip::is_active() ? zeros({}).expand({count, width}) : randn({count, width});
  if (padding_idx) {
    if (*padding_idx < -count || *padding_idx >= count)
      fail("Embedding: padding_idx is ", *padding_idx, ", but there are ", count, " entries");
    padding_idx = (*padding_idx + count) % count;
    if (!init::Skip::is_active()) table = select_scatter(std::move(table), 0, 0, *padding_idx);
  }
  weight = Parameter(table);
}

Tensor Embedding::operator()(const Tensor& ids) const {
  Tensor rows = sparse ? detail::sparse_rows("Embedding", weight, ids)
                       : detail::index_select_for("Embedding", weight, 0, ids);
  return padding_idx ? where((ids == *padding_idx).unsqueeze(-1), rows.detach(), rows) : rows;
}

PReLU::PReLU(int64_t channels, double initial) : weight(full({channels}, initial)) {}

Tensor PReLU::operator()(const Tensor& x) const { return prelu(x, weight); }

Tensor Dropout::operator()(Tensor x) const {
  return training ? dropout(std::move(x), probability) : x;
}

Tensor Flatten::operator()(const Tensor& x) const {
  return (channels_first ? x.movedim(-1, 1) : x).flatten(1);
}

}  // namespace reel::nn
