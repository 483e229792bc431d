// Models by their names on the Hugging Face hub. docs/pretrained.md has the environment variables.
#pragma once

#include <filesystem>
#include <functional>
#include <reel/export.hpp>

namespace reel::speech {

/// Is given a folder that has a model's settings but not yet its weights, and throws to refuse it.
using ModelCheck = std::function<void(const std::filesystem::path&)>;

/// The folder of a model. That is `name` itself if there is such a folder, or if it is not of the
/// form `owner/model` or `owner/model@revision`. Otherwise the model's settings, tokenizer and
/// safetensors weights are brought into Hugging Face's cache, unless they are there.
REEL_API std::filesystem::path find_model(const std::filesystem::path& name,
                                          const ModelCheck& before_weights = {});

}  // namespace reel::speech
