// The published architectures have the weight names, the loss and the gradients of `transformers`'.
#include <reel/speech/model.hpp>
#include <reel/speech/parakeet.hpp>
#include <reel/speech/whisper.hpp>

#include "support/golden.hpp"
#include "support/twin.hpp"

using namespace test;
using namespace reel::speech;

namespace {

constexpr WhisperSettings small_whisper{.vocab_size = 11,
                                        .num_mel_bins = 5,
                                        .d_model = 16,
                                        .encoder_layers = 2,
                                        .encoder_attention_heads = 2,
                                        .encoder_ffn_dim = 24,
                                        .decoder_layers = 3,
                                        .decoder_attention_heads = 4,
                                        .decoder_ffn_dim = 20,
                                        .max_source_positions = 7,
                                        .max_target_positions = 9,
                                        .pad_token_id = 10};

constexpr ParakeetSettings small_parakeet{.num_mel_bins = 16,
                                          .hidden_size = 16,
                                          .num_hidden_layers = 2,
                                          .num_attention_heads = 2,
                                          .intermediate_size = 24,
                                          .subsampling_conv_channels = 3,
                                          .dropout = 0,
                                          .attention_dropout = 0,
                                          .activation_dropout = 0};

}  // namespace

TEST_CASE("Whisper has its twin's loss and gradients") {
  Whisper whisper(small_whisper);
  CHECK(close(whisper.encoder.positions, values_of(golden("twins", "whisper-positions")), 1e-6));
  const Tensor ids = twin_tokens();
  check_twin("whisper", whisper,
             [&] { return losses::cross_entropy(whisper(wave({2, 14, 5}), ids), ids.flip(1)); });
}

TEST_CASE("wav2vec2 has its twin's loss and gradients, with lengths or without") {
  const auto model = make_model(1, 5,
                                Wav2Vec2Settings{.conv_dim = {4, 6, 8},
                                                 .conv_kernel = {10, 8, 3},
                                                 .conv_stride = {5, 8, 2},
                                                 .hidden_size = 16,
                                                 .num_hidden_layers = 2,
                                                 .num_attention_heads = 2,
                                                 .intermediate_size = 24,
                                                 .num_conv_pos_embeddings = 6,
                                                 .num_conv_pos_embedding_groups = 2,
                                                 .hidden_dropout = 0,
                                                 .mask_time_prob = 0});
  for (const Tensor& lengths : {Tensor(), integers({800, 800})})
    check_twin("wav2vec2", *model, [&] { return twin_ctc((*model)(wave({2, 800, 1}), lengths)); });
}

TEST_CASE(
    "Parakeet has its twin's loss and gradients in training, and with padding in evaluation") {
  ParakeetCtc parakeet(5, small_parakeet);
  const Tensor mels = wave({2, 70, 16});
  check_twin("parakeet", parakeet, [&] { return twin_ctc(parakeet(mels)); }, hub_tolerance);

  nn::set_training(parakeet, false);
  const Tensor lengths = integers({70, 41});
  const Tensor frames = parakeet.encoder.subsampling.output_lengths(lengths);
  check_twin(
      "parakeet-padded", parakeet, [&] { return twin_ctc(parakeet(mels, lengths), frames); },
      hub_tolerance);
}

TEST_CASE("padding has no effect on Parakeet in training") {
  ParakeetCtc parakeet(5, small_parakeet);
  nn::move_to(parakeet, device());
  nn::cast_to(parakeet, DType::float64);
  const Tensor mels = wave({2, 41, 16});
  const Tensor padded = parakeet(pad(mels, 1, 0, 30, not_a_number), integers({41, 41}));
  CHECK(close(padded.slice(1, 0, 6), values_of(parakeet(mels)), 1e-9));
}

TEST_CASE("Whisper and Parakeet refuse sizes that do not fit") {
  const Whisper whisper(small_whisper);
  CHECK(throws([&] { whisper.encoder(zeros({1, 12, 5})); }, "not [batch, 14, 5]"));
  CHECK(throws([&] { whisper.decoder(zeros({1, 10}, {DType::int64}), zeros({1, 7, 16})); },
               "not [batch, at most 9]"));
  CHECK(
      throws([] { ParakeetEncoder{small_parakeet}(zeros({1, 8, 15})); }, "not [batch, time, 16]"));
  CHECK(
      throws([] { return ParakeetEncoder({.subsampling_factor = 6}); }, "subsampling_factor is 6"));
}
