// The training steps of peer/hub_workloads.py. All but Llama's need the speech library.
#include "models.hpp"
#include "models/llama.hpp"
#include "training_step.hpp"

#ifdef REEL_WITH_SPEECH
#include <reel/speech/model.hpp>
#include <reel/speech/parakeet.hpp>
#include <reel/speech/whisper.hpp>
#endif

namespace bench {

using namespace reel;

namespace {

Unit llama_step(Mode mode, const Savings& savings, Device device) {
  const auto [width, layers, heads, words, batch, context] =
      device.is_cuda() ? std::array{2048, 16, 32, 128256, 4, 2048}
                       : std::array{256, 4, 4, 8192, 4, 256};
  return training_step(
      mode, Llama(width, layers, heads, words),
      unbind(randint(0, words, {2, batch, context}, device)),
      [](const Llama& llama, const Batch& b) { return llama.loss(b[0], b[1]); }, savings);
}

Workload llama_with(const char* name, const Savings& savings, bool is_named_only = true) {
  return {.name = name,
          .make = std::bind_front(llama_step, Mode::eager, savings),
          .is_named_only = is_named_only,
          .make_compiled = std::bind_front(llama_step, Mode::compile, savings)};
}

#ifdef REEL_WITH_SPEECH

Tensor whisper_loss(const speech::Whisper& whisper, const Batch& b) {
  const Tensor decoded = whisper.decoder(b[1], whisper.encoder(b[0]));
  return losses::cross_entropy(linear(decoded, whisper.decoder.embed_tokens.weight), b[2]);
}

Unit whisper_step(Mode mode, Device device) {
  const auto [width, layers, batch, tokens] =
      device.is_cuda() ? std::array{768, 12, 16, 96} : std::array{128, 2, 2, 48};
  const speech::WhisperSettings settings{.d_model = width,
                                         .encoder_layers = layers,
                                         .encoder_attention_heads = width / 64,
                                         .encoder_ffn_dim = 4 * width,
                                         .decoder_layers = layers,
                                         .decoder_attention_heads = width / 64,
                                         .decoder_ffn_dim = 4 * width};
  const Tensor ids = randint(0, settings.vocab_size, {2, batch, tokens}, device);
  return training_step(mode, speech::Whisper(settings),
                       {randn({batch, 3000, mels}, {.device = device}), ids[0], ids[1]},
                       whisper_loss);
}

Unit wav2vec2_step(Mode mode, Device device) {
  const auto [layers, batch, seconds] =
      device.is_cuda() ? std::array{12, 16, 15} : std::array{2, 2, 4};
  const std::shared_ptr<speech::AcousticModel> model =
      speech::make_model(1, 32,
                         speech::Wav2Vec2Settings{.num_hidden_layers = layers,
                                                  .mask_time_prob = 0,
                                                  .attention_dropout = 0.1,
                                                  .activation_dropout = 0.1,
                                                  .feat_proj_dropout = 0});
  const Tensor samples = randn({batch, 16000 * seconds, 1}, {.device = device});
  return training_step_of(
      mode, *model, with_transcripts(samples, 32, int64_t{14} * seconds),
      [model](const Batch& b) { return speech_loss((*model)(b[0], {}), b[1], b[2]); });
}

// As in its twin, CTC runs over the padded frames too.
Tensor parakeet_loss(const speech::ParakeetCtc& parakeet, const Batch& b) {
  return speech_loss(parakeet(b[0], b[3]), b[1], b[2]);
}

Unit parakeet_step(Mode mode, Device device) {
  const auto [width, layers, batch, frames] =
      device.is_cuda() ? std::array{512, 17, 64, 1600} : std::array{128, 4, 8, 800};
  const speech::ParakeetSettings settings{.hidden_size = width,
                                          .num_hidden_layers = layers,
                                          .num_attention_heads = width / 64,
                                          .intermediate_size = 4 * width,
                                          .subsampling_conv_channels = width / 2};
  Batch data =
      with_transcripts(randn({batch, frames, mels}, {.device = device}), 1025, frames / 25);
  data.push_back(spread_lengths(batch, frames * 3 / 4, frames, device));
  return training_step(mode, speech::ParakeetCtc(1025, settings), data, parakeet_loss);
}

#endif

}  // namespace

std::vector<Workload> hub_workloads() {
  return {
      llama_with("llama", {}, false),
      llama_with("llama-fp8", {.fp8 = true}),
      llama_with("llama-half-memory", {.memory_share = 0.5}),
      llama_with("llama-16-bit-state", {.bfloat16_state = true}),
#ifdef REEL_WITH_SPEECH
      in_both_modes("whisper", whisper_step),
      in_both_modes("wav2vec2", wav2vec2_step),
      in_both_modes("parakeet", parakeet_step),
#endif
  };
}

}  // namespace bench
