// Layers start on the CPU in float32, with PyTorch's names, layouts and initial distributions.
#pragma once

#include <reel/autograd/convolution.hpp>
#include <reel/nn/module.hpp>

namespace reel::nn {

/// What most layers hold. The bias may be left undefined.
struct WeightAndBias {
  Parameter weight, bias;

  void visit(Visitor& v) {
    v("weight", weight);
    v("bias", bias);
  }
};

struct LinearOptions {
  bool bias = true;
};

/// [..., inputs] to [..., outputs].
struct Linear : WeightAndBias {
  Linear(int64_t inputs, int64_t outputs, const LinearOptions& options = {});
  Tensor operator()(const Tensor& x) const;
};

struct ConvLayerOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// [batch, time, inputs] to [batch, time', outputs].
struct Conv1d : WeightAndBias {
  Conv1d(int64_t inputs, int64_t outputs, int64_t kernel, const ConvLayerOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  ConvOptions options;
};

/// [batch, height, width, inputs] to [batch, height', width', outputs].
struct Conv2d : WeightAndBias {
  Conv2d(int64_t inputs, int64_t outputs, const PerAxis& kernel,
         const ConvLayerOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  ConvOptions options;
};

struct LayerNormOptions {
  double eps = 1e-5;
};

/// Normalises the last axis, of size `width`.
struct LayerNorm : WeightAndBias {
  explicit LayerNorm(int64_t width, const LayerNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  double eps;
};

/// `dropout` in training, and nothing in evaluation.
struct Dropout {
  double probability = 0.5;
  bool training = true;

  Tensor operator()(Tensor x) const;
  void visit(Visitor& v) { v.mode(training); }
};

}  // namespace reel::nn
