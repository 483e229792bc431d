#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/nn/layers.hpp>
#include <reel/nn/lora.hpp>
#include <reel/state/visiting/inventory.hpp>

namespace reel::nn {
namespace {

// By their paths.
std::vector<std::pair<std::string, Linear*>> untied_layers(ModuleRef module) {
  const Inventory inventory(module);
  std::vector<std::pair<std::string, Linear*>> layers;
  for (const Inventory::Part& part : inventory.parts) {
    if (*part.type != typeid(Linear)) continue;
    auto* layer = reinterpret_cast<Linear*>(part.address);  // NOLINT(performance-no-int-to-ptr)
    const std::vector<std::string>& names =
        inventory.items[inventory.item_of_identity.at(layer->weight.identity())].names;
    const size_t dot = names[0].rfind('.');
    if (names.size() == 1)
      layers.emplace_back(names[0].substr(0, dot == std::string::npos ? 0 : dot), layer);
  }
  return layers;
}

}  // namespace

int64_t add_lora(ModuleRef module, const LoraOptions& options) {
  if (options.rank < 1) fail("add_lora: the rank is ", options.rank, ", but must be 1 or more");
  std::vector<Linear*> chosen;
  for (const auto& [path, layer] : untied_layers(module)) {
    if (layer->lora_a.defined())
      fail("add_lora: '", path, "' has an adapter already; merge it first");
    if (!options.chooses || options.chooses(path)) chosen.push_back(layer);
  }
  if (chosen.empty()) fail("add_lora: the module has no Linear layer to adapt");
  freeze(module);
  for (Linear* layer : chosen) {
    const Parameter& weight = layer->weight;
    layer->lora_a = WeightAndBias::uniform("add_lora", {options.rank, weight.size(1)}, {}).weight;
    layer->lora_b = Parameter(zeros({weight.size(0), options.rank}));
    layer->lora_scale = options.alpha ? *options.alpha / static_cast<double>(options.rank) : 2;
    for (Parameter* each : {&layer->lora_a, &layer->lora_b}) {
      each->move_to(weight.device());
      each->cast_to(weight.dtype());
    }
  }
  return std::ssize(chosen);
}

void merge_lora(ModuleRef module) {
  const NoGrad unrecorded;
  const Autocast off(DType::float32);
  for (const auto& [path, layer] : untied_layers(module)) {
    if (!layer->lora_a.defined()) continue;
    layer->weight.assign(layer->weight + matmul(layer->lora_b * layer->lora_scale, layer->lora_a));
    layer->lora_a = {};
    layer->lora_b = {};
  }
}

}  // namespace reel::nn
