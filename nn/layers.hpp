// Layers start on the CPU in float32, with PyTorch's names, layouts and initial distributions.
#pragma once

#include <reel/autograd/activations.hpp>
#include <reel/autograd/softmax.hpp>
#include <reel/state/module.hpp>

namespace reel::nn {

/// What most layers hold. Either may be left undefined.
struct REEL_API WeightAndBias {
  Parameter weight, bias;

  /// Both uniform within 1 / sqrt(the inputs that one output sees). Without `biases` there is none.
  static WeightAndBias uniform(const char* who, const Shape& shape, std::optional<int64_t> biases);
  void visit(Visitor& v);
};

struct LinearOptions {
  bool bias = true;
};

/// [..., inputs] to [..., outputs].
struct REEL_API Linear : WeightAndBias {
  Linear(int64_t inputs, int64_t outputs, const LinearOptions& options = {});
  Tensor operator()(const Tensor& x) const;
  void visit(Visitor& v);

  /// Defined between `add_lora` and `merge_lora`, when the layer acts as if its weight were
  /// weight + lora_scale * lora_b lora_a.
  Parameter lora_a, lora_b;
  double lora_scale = 0;
};

/// Each layer's result for the same x, from one matmul where that is quicker.
REEL_API std::vector<Tensor> apply_together(const std::vector<const Linear*>& layers,
                                            const Tensor& x);

struct EmbeddingOptions {
  /// An entry that starts as zeros, and gets no gradient.
  std::optional<int64_t> padding_idx{};
  /// The gradient is kept as the rows that were used, and an optimizer steps only those. So the
  /// others get no momentum and no weight decay. Under `DataParallel` it is dense.
  bool sparse = false;
};

/// Integers [...] to their rows of a table, [..., width].
struct REEL_API Embedding {
  Embedding(int64_t count, int64_t width, const EmbeddingOptions& options = {});
  Tensor operator()(const Tensor& ids) const;
  void visit(Visitor& v) { v("weight", weight); }

  Parameter weight;
  std::optional<int64_t> padding_idx;
  bool sparse;
};

/// `prelu` with one slope, or one for each channel.
struct REEL_API PReLU {
  explicit PReLU(int64_t channels = 1, double initial = 0.25);
  Tensor operator()(const Tensor& x) const;
  void visit(Visitor& v) { v("weight", weight); }

  Parameter weight;
};

// Functions with an option, as layers. Those without one, such as `relu`, are layers as they are.

struct LeakyReLU {
  double negative_slope = 0.01;
  Tensor operator()(Tensor x) const { return leaky_relu(std::move(x), negative_slope); }
};

struct LogSoftmax {
  int axis = -1;
  Tensor operator()(const Tensor& x) const { return log_softmax(x, axis); }
};

/// `dropout` in training, and nothing in evaluation.
struct REEL_API Dropout {
  double probability = 0.5;
  bool training = true;

  Tensor operator()(Tensor x) const;
  void visit(Visitor& v) { v.mode(training); }
};

struct Dropout2d : Dropout {
  Tensor operator()(const Tensor& x) const { return training ? dropout2d(x, probability) : x; }
};

/// [batch, ...] to [batch, all else].
struct REEL_API Flatten {
  /// Puts the channels first, as PyTorch has them, so that its weights fit the layer that follows.
  bool channels_first = false;

  Tensor operator()(const Tensor& x) const;
};

}  // namespace reel::nn
