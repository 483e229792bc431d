#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/recompute.hpp>
#include <reel/nn/init.hpp>
#include <reel/speech/whisper.hpp>

namespace reel::speech {
namespace {

using Side = WhisperLayer::Side;

nn::GroupedQueryAttention make_attention(const WhisperSettings& s, Side side) {
  return {s.d_model,
          side == Side::encoder ? s.encoder_attention_heads : s.decoder_attention_heads,
          {.dropout = s.attention_dropout, .key_bias = false, .output_name = "out_proj"}};
}

// All the sines and then all the cosines, with rates from 1 down to exactly 1 / 10000.
Tensor sinusoids(int64_t length, int64_t width) {
  if (width % 2 != 0) fail("Whisper: d_model is ", width, ", but must be even");
  const Tensor rates = pow(10000, linspace(0, -1, width / 2, {DType::float64}));
  const Tensor angles = outer(arange(length), rates);
  return cat({sin(angles), cos(angles)}, 1).to(DType::float32);
}

}  // namespace

WhisperLayer::WhisperLayer(const WhisperSettings& settings, Side side)
    : self_attn(make_attention(settings, side)),
      self_attn_layer_norm(settings.d_model),
      final_layer_norm(settings.d_model),
      fc1(settings.d_model,
          side == Side::encoder ? settings.encoder_ffn_dim : settings.decoder_ffn_dim),
      fc2(fc1.weight.size(0), settings.d_model),
      dropout{settings.dropout},
      activation_dropout{settings.activation_dropout} {
  if (side == Side::encoder) return;
  encoder_attn = make_attention(settings, side);
  encoder_attn_layer_norm.emplace(settings.d_model);
}

Tensor WhisperLayer::operator()(Tensor x, const Tensor& encoded) const {
  x += dropout(self_attn(self_attn_layer_norm(x), {.causal = encoder_attn.has_value()}));
  if (encoder_attn && encoder_attn_layer_norm)
    x += dropout((*encoder_attn)((*encoder_attn_layer_norm)(x), encoded));
  return x + dropout(fc2(activation_dropout(gelu(fc1(final_layer_norm(x))))));
}

void WhisperLayer::visit(nn::Visitor& v) {
  v("self_attn", self_attn);
  v("self_attn_layer_norm", self_attn_layer_norm);
  v("encoder_attn", encoder_attn);
  v("encoder_attn_layer_norm", encoder_attn_layer_norm);
  v("fc1", fc1);
  v("fc2", fc2);
  v("final_layer_norm", final_layer_norm);
  dropout.visit(v);
  activation_dropout.visit(v);
}

WhisperEncoder::WhisperEncoder(const WhisperSettings& settings)
    : conv1(settings.num_mel_bins, settings.d_model, 3, {.padding = 1}),
      conv2(settings.d_model, settings.d_model, 3, {.stride = 2, .padding = 1}),
      positions(sinusoids(settings.max_source_positions, settings.d_model)),
      layer_norm(settings.d_model),
      dropout{settings.dropout} {
  positions.freeze();
  for (int i = 0; i < settings.encoder_layers; ++i) layers.emplace_back(settings, Side::encoder);
}

Tensor WhisperEncoder::operator()(const Tensor& mels) const {
  const int64_t frames = 2 * positions.size(0);
  const int64_t bins = conv1.weight.size(1);
  if (mels.rank() != 3 || mels.size(1) != frames || mels.size(2) != bins)
    fail("Whisper: the features are ", mels.shape(), ", not [batch, ", frames, ", ", bins, "]");
  Tensor x = dropout(gelu(conv2(gelu(conv1(mels)))) + positions);
  for (const WhisperLayer& layer : layers)
    x = recomputes ? checkpoint(std::cref(layer), x) : layer(std::move(x));
  return layer_norm(x);
}

void WhisperEncoder::visit(nn::Visitor& v) {
  v("conv1", conv1);
  v("conv2", conv2);
  v("embed_positions.weight", positions);
  v("layers", layers);
  v("layer_norm", layer_norm);
  dropout.visit(v);
}

WhisperDecoder::WhisperDecoder(const WhisperSettings& settings)
    : embed_tokens(settings.vocab_size, settings.d_model, {.padding_idx = settings.pad_token_id}),
      embed_positions(settings.max_target_positions, settings.d_model),
      layer_norm(settings.d_model),
      dropout{settings.dropout} {
  nn::init::normal(embed_tokens.weight, 0, 0.02);
  nn::init::normal(embed_positions.weight, 0, 0.02);
  for (int i = 0; i < settings.decoder_layers; ++i) layers.emplace_back(settings, Side::decoder);
}

Tensor WhisperDecoder::operator()(const Tensor& tokens, const Tensor& encoded) const {
  const Tensor positions = embed_positions.weight;
  if (tokens.rank() != 2 || tokens.size(1) > positions.size(0))
    fail("Whisper: the tokens are ", tokens.shape(), ", not [batch, at most ", positions.size(0),
         "]");
  const Tensor memory = Autocast::lowered(encoded);  // once, and not in each layer
  Tensor x = dropout(embed_tokens(tokens) + positions.slice(0, 0, tokens.size(1)));
  for (const WhisperLayer& layer : layers)
    x = recomputes ? checkpoint(std::cref(layer), x, memory) : layer(std::move(x), memory);
  return layer_norm(x);
}

void WhisperDecoder::visit(nn::Visitor& v) {
  v("embed_tokens", embed_tokens);
  v("embed_positions", embed_positions);
  v("layers", layers);
  v("layer_norm", layer_norm);
  dropout.visit(v);
}

Whisper::Whisper(const WhisperSettings& settings) : encoder(settings), decoder(settings) {}

Tensor Whisper::operator()(const Tensor& mels, const Tensor& tokens) const {
  return linear(decoder(tokens, encoder(mels)), decoder.embed_tokens.weight);
}

void Whisper::visit(nn::Visitor& v) {
  v("model.encoder", encoder);
  v("model.decoder", decoder);
}

}  // namespace reel::speech
