// Whisper's decoder, a token at a time.
#pragma once

#include <reel/speech/whisper.hpp>

namespace reel::speech {

class WhisperGeneration {
 public:
  /// `encoded` is [batch, frames, width]. `watched` lists the layers and heads for `frames_of`.
  WhisperGeneration(const WhisperDecoder& decoder, const Tensor& encoded,
                    const std::vector<std::vector<int>>& watched);

  /// The float32 logits [batch, vocabulary] of what follows `tokens` [batch, count], the first of
  /// which is at `position`. What was at that position or later is forgotten.
  Tensor feed(const Tensor& tokens, int64_t position);

  /// For one sample, the frame at which each of the first `count` tokens that `feed` has given
  /// since position 0 begins, among the first `frames`.
  std::vector<int64_t> frames_of(int64_t sample, int64_t count, int64_t frames) const;

 private:
  struct Memory {
    nn::KeyValueCache own;
    Tensor keys, values;  // of the encoder's frames: [batch, heads, frames, size]
  };

  const WhisperDecoder& decoder_;
  const std::vector<std::vector<int>>& watched_;
  std::vector<Memory> memories_;  // by layer
  std::vector<Tensor> queries_;   // for each of those tokens: [batch, watched heads, size]
};

}  // namespace reel::speech
