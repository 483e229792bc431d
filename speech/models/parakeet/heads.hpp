// Parakeet's two heads. Their weights have the tokenizer's order, in which the blank is a token.
#pragma once

#include <reel/speech/models/family.hpp>

namespace reel::speech {

// From the model's config.json, and the width of its encoder.
std::unique_ptr<Head> make_parakeet_ctc_head(const Json& config, int64_t width);
std::unique_ptr<Head> make_parakeet_tdt_head(const Json& config, int64_t width);

}  // namespace reel::speech
