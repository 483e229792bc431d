// Low-rank adaptation (Hu and others, 2021): fine-tuning that trains two thin matrices beside each
// frozen weight, and so keeps no gradient or optimizer state for the weight itself.
#pragma once

#include <reel/state/module.hpp>

namespace reel::nn {

struct LoraOptions {
  int64_t rank = 8;
  /// The update is scaled by alpha / rank. By default that is 2.
  std::optional<double> alpha{};
  /// Whether to adapt the layer at that path, such as "layers.0.q_proj". By default, all.
  std::function<bool(const std::string&)> chooses{};
};

/// Freezes the module, and gives its `Linear` layers adapters, which at first change nothing.
/// Returns how many. Throws if there is none, or if one has an adapter already. A layer whose
/// weight is tied is passed over, since merging would change its twin.
REEL_API int64_t add_lora(ModuleRef module, const LoraOptions& options = {});

/// Adds each adapter to its weight, and removes it. The weights stay frozen.
REEL_API void merge_lora(ModuleRef module);

}  // namespace reel::nn
