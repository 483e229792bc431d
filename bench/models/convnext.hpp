// ConvNeXt, with the same number of blocks in each of its four stages. Its twin is in
// peer/models/convnext.py.
#pragma once

#include <reel/reel.hpp>

namespace bench {

using namespace reel;

struct ConvNextBlock {
  explicit ConvNextBlock(int64_t width)
      : depthwise(width, width, 7, {.padding = 3, .groups = width}),
        mlp(nn::LayerNorm(width), nn::Linear(width, 4 * width), gelu, nn::Linear(4 * width, width)),
        scale(full({width}, 1e-6)) {}

  Tensor operator()(const Tensor& x) const { return x + scale * mlp(depthwise(x)); }

  void visit(nn::Visitor& v) {
    v("depthwise", depthwise);
    v("mlp", mlp);
    v("scale", scale);
  }

  nn::Conv2d depthwise;
  nn::Sequential mlp;
  Parameter scale;
};

struct ConvNext {
  ConvNext(int64_t width, int64_t depth, int64_t classes)
      : body(nn::Conv2d(3, width, 4, {.stride = 4}), nn::LayerNorm(width)),
        head(nn::LayerNorm(8 * width), nn::Linear(8 * width, classes)) {
    for (const int64_t channels : {width, 2 * width, 4 * width, 8 * width}) {
      if (channels > width)
        body.add(nn::LayerNorm(channels / 2))
            .add(nn::Conv2d(channels / 2, channels, 2, {.stride = 2}));
      for (int64_t i = 0; i < depth; ++i) body.add(ConvNextBlock(channels));
    }
  }

  Tensor loss(const Tensor& images, const Tensor& labels) const {
    return losses::cross_entropy(head(mean(body(images), {1, 2})), labels);
  }

  void visit(nn::Visitor& v) {
    v("body", body);
    v("head", head);
  }

  nn::Sequential body, head;
};

}  // namespace bench
