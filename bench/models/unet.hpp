// A diffusion U-Net of three levels, which predicts the noise in an image. Its twin is in
// peer/models/unet.py.
#pragma once

#include <reel/reel.hpp>
#include <utility>

namespace bench {

using namespace reel;

inline nn::Sequential norm_and_conv(int64_t before, int64_t after) {
  return nn::Sequential(nn::GroupNorm(32, before), silu,
                        nn::Conv2d(before, after, 3, {.padding = 1}));
}

struct UNetBlock {
  UNetBlock(int64_t before, int64_t after, int64_t time_width)
      : first(norm_and_conv(before, after)),
        second(norm_and_conv(after, after)),
        time(time_width, after) {
    if (before != after) skip.emplace(before, after, 1);
  }

  Tensor operator()(const Tensor& x, const Tensor& when) const {
    const Tensor y = second(first(x) + time(when).unsqueeze(1).unsqueeze(1));
    return y + (skip ? (*skip)(x) : x);
  }

  void visit(nn::Visitor& v) {
    v("first", first);
    v("time", time);
    v("second", second);
    v("skip", skip);
  }

  nn::Sequential first, second;
  nn::Linear time;
  std::optional<nn::Conv2d> skip;
};

struct UNet {
  explicit UNet(int64_t width)
      : width(width),
        time(nn::Linear(width, 4 * width), silu, nn::Linear(4 * width, 4 * width), silu),
        head(norm_and_conv(width, 3)),
        stem(3, width, 3, {.padding = 1}),
        norm(32, 4 * width),
        attention(4 * width, width / 16),
        middle(4 * width, 4 * width, 4 * width) {
    int64_t before = width;
    for (const int64_t after : {width, 2 * width, 4 * width}) {
      if (!down.empty()) shrink.push_back({before, before, 3, {.stride = 2, .padding = 1}});
      down.emplace_back(std::exchange(before, after), after, 4 * width);
    }
    for (const int64_t after : {4 * width, 2 * width, width}) {
      if (!up.empty())
        grow.emplace_back(nn::Upsample{2}, nn::Conv2d(before, before, 3, {.padding = 1}));
      up.emplace_back(std::exchange(before, after) + after, after, 4 * width);
    }
  }

  /// `steps` [batch] are floating.
  Tensor loss(const Tensor& noisy, const Tensor& steps, const Tensor& noise) const {
    const Tensor angles =
        steps.unsqueeze(1) * pow(10000, linspace(0, -1, width / 2, options_of(steps)));
    const Tensor when = time(cat({sin(angles), cos(angles)}, 1));
    Tensor x = stem(noisy);
    std::vector<Tensor> skips;
    for (size_t i = 0; i < down.size(); ++i) {
      x = down[i](i == 0 ? x : shrink[i - 1](x), when);
      skips.push_back(x);
    }
    x = middle(x + attention(norm(x).flatten(1, 2)).reshape(x.shape()), when);
    for (size_t i = 0; i < up.size(); ++i) {
      x = up[i](cat({i == 0 ? x : grow[i - 1](x), skips.back()}, -1), when);
      skips.pop_back();
    }
    return losses::mse(head(x), noise);
  }

  void visit(nn::Visitor& v) {
    v("time", time);
    v("stem", stem);
    v("down", down);
    v("shrink", shrink);
    v("norm", norm);
    v("attention", attention);
    v("middle", middle);
    v("up", up);
    v("grow", grow);
    v("head", head);
  }

  int64_t width;
  nn::Sequential time, head;
  nn::Conv2d stem;
  nn::GroupNorm norm;
  nn::MultiheadAttention attention;
  UNetBlock middle;
  std::vector<UNetBlock> down, up;
  std::vector<nn::Conv2d> shrink;
  std::vector<nn::Sequential> grow;
};

}  // namespace bench
