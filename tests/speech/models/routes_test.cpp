// As tests/bench/routes_test.cpp, for the published architectures.
#include <reel/speech/model.hpp>
#include <reel/speech/parakeet.hpp>
#include <reel/speech/whisper.hpp>

#include "../../../bench/models.hpp"
#include "support/route.hpp"

using namespace test;
using namespace reel::speech;

TEST_CASE("the kernels of Whisper, wav2vec2 and Parakeet") {
  const Tensor mels = randn({2, 128, 80}, {.device = device()});
  const Tensor labels = randint(1, 16, {2, 6}, device());
  const Tensor lengths = integers({6, 4});
  Whisper whisper({.vocab_size = 16,
                   .d_model = 64,
                   .encoder_layers = 1,
                   .encoder_attention_heads = 1,
                   .encoder_ffn_dim = 128,
                   .decoder_layers = 1,
                   .decoder_attention_heads = 1,
                   .decoder_ffn_dim = 128,
                   .max_source_positions = 64,
                   .pad_token_id = 0});
  check_route(whisper, [&] { return losses::cross_entropy(whisper(mels, labels), labels); }, 98);
  const auto wav2vec2 = make_model(1, 16,
                                   Wav2Vec2Settings{.conv_dim = {32, 32, 32},
                                                    .conv_kernel = {10, 8, 3},
                                                    .conv_stride = {5, 8, 2},
                                                    .hidden_size = 64,
                                                    .num_hidden_layers = 1,
                                                    .num_attention_heads = 1,
                                                    .intermediate_size = 128,
                                                    .attention_dropout = 0.1});
  check_route(
      *wav2vec2,
      [&] {
        return bench::speech_loss((*wav2vec2)(mels.reshape({2, -1, 1}), {}), labels, lengths);
      },
      77);
  ParakeetCtc parakeet(16, {.hidden_size = 64,
                            .num_hidden_layers = 1,
                            .num_attention_heads = 1,
                            .intermediate_size = 128,
                            .subsampling_conv_channels = 16});
  const Tensor frames = integers({128, 100});
  check_route(
      parakeet, [&] { return bench::speech_loss(parakeet(mels, frames), labels, lengths); }, 145);
}
