#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/table.hpp>

namespace reel {
namespace {

using Pass = call::Convolution::Pass;

Dims per_axis(const char* who, const char* name, const Dims& values, int axes, int64_t least) {
  bool good = values.size() == 1 || values.size() == axes;
  for (const int64_t value : values) good = good && value >= least && value <= INT32_MAX;
  if (!good)
    fail(who, ": the ", name, " is ", values, "; give 1 or ", axes, " numbers from ", least);
  return values.size() == axes ? values : Dims::filled(axes, values[0]);
}

Shape output_shape(const char* who, const Shape& x, const Shape& weight,
                   const call::Convolution& settings) {
  const int64_t groups = settings.groups;
  if (groups < 1 || weight[0] % groups != 0 || x.back() % groups != 0 ||
      x.back() / groups != weight[1]) {
    fail(who, ": cannot apply a weight of ", weight, " in ", groups, " groups to ", x,
         ", whose last axis is the channels");
  }
  Shape shape{x[0]};
  for (int i = 0; i + 2 < x.size(); ++i) {
    const int64_t reach = (weight[i + 2] - 1) * settings.dilation[i] + 1;
    const int64_t padded = x[i + 1] + 2 * settings.padding[i];
    if (weight[i + 2] == 0 || padded < reach) {
      fail(who, ": a kernel of ", weight, " does not fit in ", x, " with padding ",
           settings.padding);
    }
    shape.push_back((padded - reach) / settings.stride[i] + 1);
  }
  shape.push_back(weight[0]);
  return shape;
}

// Every window as a row of a matrix, times the weight.
Tensor convolve_composed(Tensor x, const Tensor& weight, const Tensor& bias,
                         const call::Convolution& settings, const Shape& shape) {
  for (int i = 0; i < settings.stride.size(); ++i) {
    const int64_t padding = settings.padding[i];
    x = pad(x, i + 1, padding, padding);
  }
  for (int i = 0; i < settings.stride.size(); ++i) {
    const int64_t reach = (weight.size(i + 2) - 1) * settings.dilation[i] + 1;
    x = x.unfold(i + 1, reach, settings.stride[i]);
    if (settings.dilation[i] > 1) x = x.slice(-1, 0, reach, settings.dilation[i]);
  }
  const int64_t groups = settings.groups;
  const int64_t rows = shape.part(0, shape.size() - 1).product();
  const int64_t window = weight.shape().part(1, weight.rank()).product();
  const Tensor y = matmul(x.reshape({rows, groups, window}).transpose(0, 1),
                          weight.reshape({groups, shape.back() / groups, window}).transpose(1, 2))
                       .transpose(0, 1)
                       .reshape(shape);
  return bias.defined() ? y + bias : y;
}

void give_gradients(Backward& b, call::Convolution call) {
  call.y = b.upstream().array().contiguous();
  const auto fresh = [&](int i) {
    return Array::empty(b.shape(i), call.y.dtype(), call.y.device());
  };
  if (b.wants(0)) {
    call.pass = Pass::input_gradient;
    call.x = fresh(0);
    call.weight = b.input(1).array().contiguous();
    dispatch(call.y.device(), call);
    b.give(0, Tensor(std::move(call.x)));
  }
  if (b.wants(1)) {
    call.pass = Pass::weight_gradient;
    call.x = b.input(0).array().contiguous();
    call.weight = fresh(1);
    dispatch(call.y.device(), call);
    b.give(1, Tensor(std::move(call.weight)));
  }
  b.give(2, b.upstream());
}

Tensor convolve(const char* who, int axes, const Tensor& x, const Tensor& weight,
                const Tensor& bias, const ConvOptions& options) {
  if (x.rank() != axes + 2 || weight.rank() != axes + 2) {
    fail(who, ": the input is ", x.shape(), " and the weight ", weight.shape(), ", but each needs ",
         axes + 2, " axes");
  }
  if (bias.defined() && bias.shape() != Shape{weight.size(0)}) {
    fail(who, ": the bias is ", bias.shape(), ", but the weight is ", weight.shape());
  }
  const call::Convolution settings{.pass = Pass::output,
                                   .stride = per_axis(who, "stride", options.stride, axes, 1),
                                   .padding = per_axis(who, "padding", options.padding, axes, 0),
                                   .dilation = per_axis(who, "dilation", options.dilation, axes, 1),
                                   .groups = options.groups};
  const Shape shape = output_shape(who, x.shape(), weight.shape(), settings);
  call::Convolution call = settings;
  call.x = x.array();
  call.weight = weight.array();
  if (bias.defined()) call.bias = bias.array();
  check_same_device(who, call.x, call.weight);
  check_same_device(who, call.x, call.bias);

  const bool plain = x.numel() > 0 && weight.numel() > 0 && weight.dtype() == x.dtype() &&
                     (!bias.defined() || bias.dtype() == x.dtype());
  if (!plain || needs_second_derivative() || !accepts(x.device(), call)) {
    return convolve_composed(x, weight, bias, settings, shape);
  }
  call.x = call.x.contiguous();
  call.weight = call.weight.contiguous();
  if (bias.defined()) call.bias = call.bias.contiguous();
  call.y = Array::empty(shape, x.dtype(), x.device());
  dispatch(x.device(), call);
  return record(
      who, std::move(call.y), {x, weight, bias},
      [settings](Backward& b) { give_gradients(b, settings); }, Save::others);
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve("conv1d", 1, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve("conv2d", 2, x, weight, bias, options);
}

}  // namespace reel
