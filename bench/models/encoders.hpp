// A vision transformer, and BERT with its masked-language head. Their twins are in
// peer/models/encoders.py.
#pragma once

#include <reel/reel.hpp>

namespace bench {

using namespace reel;

struct Vit {
  static constexpr int64_t patch = 16;

  Vit(int64_t width, int64_t depth, int64_t side, int64_t classes)
      : patches(3, width, patch, {.stride = patch}),
        class_token(zeros({1, 1, width})),
        positions(0.02 * randn({(side / patch) * (side / patch) + 1, width})),
        encoder(width, width / 64, depth, {.dropout = 0, .activation = gelu, .norm_first = true}),
        norm(width),
        head(width, classes) {}

  Tensor loss(const Tensor& images, const Tensor& labels) const {
    const Tensor first = class_token.value().expand({images.size(0), -1, -1});
    const Tensor x = cat({first, patches(images).flatten(1, 2)}, 1) + positions;
    return losses::cross_entropy(head(norm(encoder(x).select(1, 0))), labels);
  }

  void visit(nn::Visitor& v) {
    v("patches", patches);
    v("class_token", class_token);
    v("positions", positions);
    v("encoder", encoder);
    v("norm", norm);
    v("head", head);
  }

  nn::Conv2d patches;
  Parameter class_token, positions;
  nn::TransformerEncoder encoder;
  nn::LayerNorm norm;
  nn::Linear head;
};

struct Bert {
  Bert(int64_t width, int64_t depth, int64_t words, int64_t context, double dropout = 0.1)
      : tokens(words, width),
        positions(0.02 * randn({context, width})),
        word_bias(zeros({words})),
        front(nn::LayerNorm(width), nn::Dropout{dropout}),
        transform(nn::Linear(width, width), gelu, nn::LayerNorm(width)),
        encoder(width, width / 64, depth, {.dropout = dropout, .activation = gelu}) {
    nn::init::normal(tokens.weight, 0, 0.02);
  }

  /// `mask` is false at padding, and `labels` are -100 where there is nothing to predict.
  Tensor loss(const Tensor& ids, const Tensor& mask, const Tensor& labels) const {
    const Tensor x =
        encoder(front(tokens(ids) + positions), {.mask = mask.unsqueeze(1).unsqueeze(1)});
    return losses::cross_entropy(linear(transform(x), tokens.weight, word_bias), labels);
  }

  void visit(nn::Visitor& v) {
    v("tokens", tokens);
    v("positions", positions);
    v("front", front);
    v("encoder", encoder);
    v("transform", transform);
    v("word_bias", word_bias);
  }

  nn::Embedding tokens;
  Parameter positions, word_bias;
  nn::Sequential front, transform;
  nn::TransformerEncoder encoder;
};

}  // namespace bench
