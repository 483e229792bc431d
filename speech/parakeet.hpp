// Parakeet: the FastConformer (Rekesh and others, 2023) with a CTC head. Its settings and its
// weights have the names of `transformers`' ParakeetForCTC.
//
// `lengths` [batch] need not be defined. What lies past them has no effect. Unlike in the original,
// that holds in training too: padding stays out of batch normalisation's statistics.
#pragma once

#include <reel/nn/grouped_attention.hpp>
#include <reel/nn/norms.hpp>
#include <reel/nn/spatial.hpp>

namespace reel::speech {

/// Of the encoder. By default, parakeet-ctc-0.6b.
struct ParakeetSettings {
  int num_mel_bins = 80;
  int hidden_size = 1024, num_hidden_layers = 24, num_attention_heads = 8, intermediate_size = 4096;
  /// Odd.
  int conv_kernel_size = 9;
  /// Input frames for each output frame: a power of two.
  int subsampling_factor = 8;
  int subsampling_conv_channels = 256;
  /// `attention_bias` also decides for the feed-forward blocks.
  bool attention_bias = true, convolution_bias = true;
  /// Whether the first layer's input is multiplied by sqrt(hidden_size).
  bool scale_input = true;
  double dropout = 0.1, attention_dropout = 0.1, activation_dropout = 0.1;
  /// Whether batch normalisation keeps its running statistics in training too, as suits small
  /// batches.
  bool fixed_statistics = false;

  void fields(auto field) {
    field("num_mel_bins", num_mel_bins);
    field("hidden_size", hidden_size);
    field("num_hidden_layers", num_hidden_layers);
    field("num_attention_heads", num_attention_heads);
    field("intermediate_size", intermediate_size);
    field("conv_kernel_size", conv_kernel_size);
    field("subsampling_factor", subsampling_factor);
    field("subsampling_conv_channels", subsampling_conv_channels);
    field("attention_bias", attention_bias);
    field("convolution_bias", convolution_bias);
    field("scale_input", scale_input);
    field("dropout", dropout);
    field("attention_dropout", attention_dropout);
    field("activation_dropout", activation_dropout);
  }
};

/// Convolutions that each halve the frames and the bins, and then a projection to `hidden_size`.
struct REEL_API ParakeetSubsampling {
  struct Separable {
    nn::Conv2d depthwise, pointwise;
  };

  explicit ParakeetSubsampling(const ParakeetSettings& settings);
  Tensor operator()(const Tensor& mels, Tensor lengths) const;
  /// The output frames that come of so many input frames.
  Tensor output_lengths(Tensor lengths) const;
  void visit(nn::Visitor& v);

  int64_t bins;
  nn::Conv2d first;
  std::vector<Separable> rest;
  nn::Linear linear;
};

struct REEL_API ParakeetLayer {
  struct FeedForward {
    nn::LayerNorm norm;
    nn::Linear linear1, linear2;
  };

  explicit ParakeetLayer(const ParakeetSettings& settings);
  /// `distances` are from `nn::relative_positions`.
  Tensor operator()(Tensor x, const Tensor& distances, const Tensor& lengths) const;
  void visit(nn::Visitor& v);

  FeedForward feed_forward1, feed_forward2;
  nn::RelativeAttention self_attn;
  nn::Conv1d pointwise_conv1, depthwise_conv, pointwise_conv2;
  nn::BatchNorm batch_norm;
  nn::LayerNorm norm_self_att, norm_conv, norm_out;
  nn::Dropout activation_dropout;
  bool fixed_statistics;
};

struct REEL_API ParakeetEncoder {
  explicit ParakeetEncoder(const ParakeetSettings& settings = {});
  /// [batch, time, num_mel_bins] to [batch, ceil(time / subsampling_factor), hidden_size].
  Tensor operator()(const Tensor& mels, const Tensor& lengths = {}) const;
  void visit(nn::Visitor& v);

  ParakeetSubsampling subsampling;
  std::vector<ParakeetLayer> layers;
  nn::Dropout dropout;
  double input_scale;
  /// Whether each layer is run under `checkpoint`.
  bool recomputes = false;
};

struct REEL_API ParakeetCtc {
  /// In the published models the blank is the last of the classes.
  explicit ParakeetCtc(int64_t classes, const ParakeetSettings& settings = {});
  /// As the encoder, but to logits [batch, frames, classes].
  Tensor operator()(const Tensor& mels, const Tensor& lengths = {}) const;
  void visit(nn::Visitor& v);

  ParakeetEncoder encoder;
  nn::Conv1d ctc_head;
};

}  // namespace reel::speech
