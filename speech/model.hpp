#pragma once

#include <reel/nn/norms.hpp>
#include <reel/nn/spatial.hpp>
#include <vector>

namespace reel::speech {

struct ModelSettings {
  int channels = 32;  // of the second 2-D convolution; the first has half
  int width = 96;
  int blocks = 6;
  int kernel = 5;  // frames that a block's convolution spans; odd
  double dropout = 0.1;

  /// Throws for a value out of range.
  void check() const;
};

/// A small convolutional CTC model. Two strided 2-D convolutions give one frame for every four of
/// the input. Each block then mixes frames with a depthwise convolution and channels with a
/// feed-forward layer, around a residual.
class ConvModel {
 public:
  static constexpr int64_t stride = 4;
  static int64_t output_frames(int64_t frames) { return ceil_div(frames, stride); }

  ConvModel(int64_t bands, int64_t classes, const ModelSettings& settings = {});

  /// From `features` [batch, time, bands] to logits [batch, output_frames(time), classes].
  /// `lengths` [batch] counts each sample's input frames. What lies past them has no effect.
  Tensor operator()(const Tensor& features, const Tensor& lengths) const;

  void visit(nn::Visitor& v);

 private:
  struct Block {
    explicit Block(const ModelSettings& settings);
    Tensor operator()(const Tensor& x, const Tensor& live) const;
    void visit(nn::Visitor& v);

    nn::Conv1d mix;
    nn::LayerNorm norm;
    nn::Linear widen, narrow;
    nn::Dropout drop;
  };

  nn::Conv2d first_, second_;
  nn::Linear project_;
  nn::LayerNorm project_norm_;
  std::vector<Block> blocks_;
  nn::LayerNorm head_norm_;
  nn::Linear head_;
};

}  // namespace reel::speech
