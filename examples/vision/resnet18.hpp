// ResNet-18, with the names that its published weights have.
#pragma once

#include <algorithm>
#include <reel/reel.hpp>

namespace example {

using namespace reel;

struct Residual {
  Residual(int64_t inputs, int64_t outputs)
      : conv1(inputs, outputs, 3, {.stride = outputs / inputs, .padding = 1, .bias = false}),
        conv2(outputs, outputs, 3, {.padding = 1, .bias = false}),
        bn1(outputs),
        bn2(outputs) {
    if (inputs != outputs)
      downsample.add(nn::Conv2d(inputs, outputs, 1, {.stride = 2, .bias = false}))
          .add(nn::BatchNorm(outputs));
  }

  Tensor operator()(const Tensor& x) const {
    return relu(bn2(conv2(relu(bn1(conv1(x))))) + downsample(x));
  }
  void visit(nn::Visitor& v) {
    v("conv1", conv1);
    v("bn1", bn1);
    v("conv2", conv2);
    v("bn2", bn2);
    v("downsample", downsample);
  }

  nn::Conv2d conv1, conv2;
  nn::BatchNorm bn1, bn2;
  nn::Sequential downsample;
};

struct ResNet18 {
  ResNet18() {
    for (int64_t width = 64; width <= 512; width *= 2)
      layers.emplace_back(Residual(std::max<int64_t>(width / 2, 64), width),
                          Residual(width, width));
  }

  Tensor operator()(const Tensor& images) const {
    Tensor x = max_pool(relu(bn1(conv1(images))), 3, {.stride = 2, .padding = 1});
    for (const nn::Sequential& layer : layers) x = layer(x);
    return fc(adaptive_avg_pool(x, 1).flatten(1));
  }
  void visit(nn::Visitor& v) {
    v("conv1", conv1);
    v("bn1", bn1);
    for (size_t i = 0; i < layers.size(); ++i) v(message("layer", i + 1), layers[i]);
    v("fc", fc);
  }
  void load(const std::string& path) {
    nn::load(*this, path);
    nn::set_training(*this, false);
  }

  nn::Conv2d conv1{3, 64, 7, {.stride = 2, .padding = 3, .bias = false}};
  nn::BatchNorm bn1{64};
  std::vector<nn::Sequential> layers;
  nn::Linear fc{512, 1000};
};

}  // namespace example
