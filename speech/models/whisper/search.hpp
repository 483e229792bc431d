#pragma once

#include <reel/speech/models/whisper/tokens.hpp>
#include <reel/speech/whisper.hpp>

namespace reel::speech {

/// What the decoder is given as said before. Throws unless that leaves half of its positions free.
std::vector<int64_t> whisper_prompt(const WhisperDecoder& decoder, const WhisperTokens& tokens,
                                    const Hotwords& hotwords, const Alphabet& alphabet);

/// Finds each clip's language, and writes its text greedily. Hotwords are given to the decoder as
/// what was said before.
std::vector<Hearing> search_whisper(const WhisperDecoder& decoder, const WhisperTokens& tokens,
                                    const Encoded& batch, const Alphabet& alphabet,
                                    const SearchOptions& options);

}  // namespace reel::speech
