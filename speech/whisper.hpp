// Whisper (Radford and others, 2022). Its settings and its weights have the names of
// `transformers`' WhisperForConditionalGeneration.
#pragma once

#include <reel/nn/grouped_attention.hpp>
#include <reel/nn/norms.hpp>
#include <reel/nn/spatial.hpp>

namespace reel::speech {

/// By default, whisper-tiny.
struct WhisperSettings {
  int vocab_size = 51865, num_mel_bins = 80, d_model = 384;
  int encoder_layers = 4, encoder_attention_heads = 6, encoder_ffn_dim = 1536;
  int decoder_layers = 4, decoder_attention_heads = 6, decoder_ffn_dim = 1536;
  int max_source_positions = 1500, max_target_positions = 448;
  /// As an input, this token gives its embedding no gradient.
  int pad_token_id = 50256;
  double dropout = 0, attention_dropout = 0, activation_dropout = 0;

  void fields(auto field) {
    field("vocab_size", vocab_size);
    field("num_mel_bins", num_mel_bins);
    field("d_model", d_model);
    field("encoder_layers", encoder_layers);
    field("encoder_attention_heads", encoder_attention_heads);
    field("encoder_ffn_dim", encoder_ffn_dim);
    field("decoder_layers", decoder_layers);
    field("decoder_attention_heads", decoder_attention_heads);
    field("decoder_ffn_dim", decoder_ffn_dim);
    field("max_source_positions", max_source_positions);
    field("max_target_positions", max_target_positions);
    field("dropout", dropout);
    field("attention_dropout", attention_dropout);
    field("activation_dropout", activation_dropout);
  }
};

/// A layer of the encoder, or of the decoder, which is causal and also attends to `encoded`.
struct REEL_API WhisperLayer {
  enum class Side { encoder, decoder };

  WhisperLayer(const WhisperSettings& settings, Side side);
  Tensor operator()(Tensor x, const Tensor& encoded = {}) const;
  void visit(nn::Visitor& v);

  nn::GroupedQueryAttention self_attn;
  std::optional<nn::GroupedQueryAttention> encoder_attn;
  nn::LayerNorm self_attn_layer_norm, final_layer_norm;
  std::optional<nn::LayerNorm> encoder_attn_layer_norm;
  nn::Linear fc1, fc2;
  nn::Dropout dropout, activation_dropout;
};

struct REEL_API WhisperEncoder {
  explicit WhisperEncoder(const WhisperSettings& settings);
  /// [batch, 2 * max_source_positions, num_mel_bins] to [batch, max_source_positions, d_model].
  /// There are no lengths: a shorter sound is padded with silence, which the model hears.
  Tensor operator()(const Tensor& mels) const;
  void visit(nn::Visitor& v);

  nn::Conv1d conv1, conv2;
  /// Frozen sinusoids.
  Parameter positions;
  std::vector<WhisperLayer> layers;
  nn::LayerNorm layer_norm;
  nn::Dropout dropout;
  /// Whether each layer is run under `checkpoint`.
  bool recomputes = false;
};

struct REEL_API WhisperDecoder {
  explicit WhisperDecoder(const WhisperSettings& settings);
  /// Tokens [batch, length] to [batch, length, d_model]. Padding at the end has no effect on the
  /// tokens before it.
  Tensor operator()(const Tensor& tokens, const Tensor& encoded) const;
  void visit(nn::Visitor& v);

  nn::Embedding embed_tokens, embed_positions;
  std::vector<WhisperLayer> layers;
  nn::LayerNorm layer_norm;
  nn::Dropout dropout;
  bool recomputes = false;
};

struct REEL_API Whisper {
  explicit Whisper(const WhisperSettings& settings = {});
  /// The logits of each next token, [batch, length, vocab_size]: the decoder's result times its own
  /// embeddings.
  Tensor operator()(const Tensor& mels, const Tensor& tokens) const;
  void visit(nn::Visitor& v);

  WhisperEncoder encoder;
  WhisperDecoder decoder;
};

}  // namespace reel::speech
