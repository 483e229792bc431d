#pragma once

#include <reel/speech/hub.hpp>

/// The entry of libreel_hub.so. It sets `folder` to the model's snapshot in the cache.
extern "C" REEL_API void reel_open_hub(const std::string& name, const std::string& revision,
                                       const reel::speech::ModelCheck& before_weights,
                                       std::filesystem::path& folder);
