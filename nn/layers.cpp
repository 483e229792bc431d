#include <algorithm>
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/nn/layers.hpp>

namespace reel::nn {
namespace {

// Uniform within 1 / sqrt(the inputs that one output sees).
WeightAndBias uniform_weights(const char* who, const Shape& shape, bool with_bias) {
  checked_count(who, shape);
  const double bound = 1 / std::sqrt(std::max<int64_t>(shape.part(1, shape.size()).product(), 1));
  const auto draw = [bound](const Shape& size) { return Parameter((2 * rand(size) - 1) * bound); };
  return {draw(shape), with_bias ? draw({shape[0]}) : Parameter()};
}

WeightAndBias conv_weights(const char* who, int axes, int64_t inputs, int64_t outputs,
                           const Dims& kernel, const ConvLayerOptions& options) {
  if (options.groups < 1 || inputs % options.groups != 0 || outputs % options.groups != 0) {
    fail(who, ": ", inputs, " inputs and ", outputs, " outputs do not split into ", options.groups,
         " groups");
  }
  if (kernel.size() != 1 && kernel.size() != axes) {
    fail(who, ": the kernel is ", kernel, "; give 1 or ", axes, " numbers");
  }
  Shape shape{outputs, inputs / options.groups};
  for (int i = 0; i < axes; ++i) shape.push_back(kernel[i % kernel.size()]);
  return uniform_weights(who, shape, options.bias);
}

ConvOptions without_bias(const ConvLayerOptions& options) {
  return {options.stride, options.padding, options.dilation, options.groups};
}

}  // namespace

Linear::Linear(int64_t inputs, int64_t outputs, const LinearOptions& options)
    : WeightAndBias(uniform_weights("Linear", {outputs, inputs}, options.bias)) {}

Tensor Linear::operator()(const Tensor& x) const { return linear(x, weight, bias); }

Conv1d::Conv1d(int64_t inputs, int64_t outputs, int64_t kernel, const ConvLayerOptions& options)
    : WeightAndBias(conv_weights("Conv1d", 1, inputs, outputs, {kernel}, options)),
      options(without_bias(options)) {}

Tensor Conv1d::operator()(const Tensor& x) const { return conv1d(x, weight, bias, options); }

Conv2d::Conv2d(int64_t inputs, int64_t outputs, const PerAxis& kernel,
               const ConvLayerOptions& options)
    : WeightAndBias(conv_weights("Conv2d", 2, inputs, outputs, kernel, options)),
      options(without_bias(options)) {}

Tensor Conv2d::operator()(const Tensor& x) const { return conv2d(x, weight, bias, options); }

LayerNorm::LayerNorm(int64_t width, const LayerNormOptions& options)
    : WeightAndBias{Parameter(ones({width})), Parameter(zeros({width}))}, eps(options.eps) {}

Tensor LayerNorm::operator()(const Tensor& x) const { return layer_norm(x, weight, bias, eps); }

Tensor Dropout::operator()(Tensor x) const {
  return training ? dropout(std::move(x), probability) : x;
}

}  // namespace reel::nn
