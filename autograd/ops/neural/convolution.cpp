#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/neural/convolution_composed.hpp>
#include <reel/autograd/ops/neural/convolution_pieces.hpp>
#include <reel/autograd/ops/neural/long_kernels.hpp>
#include <reel/autograd/ops/neural/unstriding.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/table.hpp>

namespace reel {
namespace {

using Pass = call::Convolution::Pass;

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

// Runs one pass on the two arrays that it reads, and returns the one that it writes.
Array run_pass(call::Convolution call, Pass pass, const Array& first, const Array& second,
               const Shape& shape) {
  const Array out = Array::empty(shape, first.dtype(), first.device());
  call.pass = pass;
  call.x = pass == Pass::input_gradient ? out : first.contiguous();
  call.weight = pass == Pass::weight_gradient ? out : second.contiguous();
  call.y =
      pass == Pass::output ? out : (pass == Pass::input_gradient ? first : second).contiguous();
  detail::dispatch_in_pieces(call);
  return out;
}

struct Inputs {
  const char* who;
  Tensor x, weight, bias;
  DType type;  // of the result

  Inputs(const char* name, int axes, const Tensor& given, const Tensor& kernel,
         const Tensor& offsets)
      : who(name),
        x(Autocast::lowered(given)),
        weight(Autocast::lowered(kernel)),
        bias(Autocast::lowered(offsets)),
        type(promote(x.dtype(), weight.dtype())) {
    if (x.rank() != axes + 2 || weight.rank() != axes + 2) {
      fail(who, ": the input is ", x.shape(), " and the weight ", weight.shape(),
           ", but each needs ", axes + 2, " axes");
    }
    check_same_device(who, x.array(), weight.array());
    if (!bias.defined()) return;
    check_same_device(who, x.array(), bias.array());
    type = promote(type, bias.dtype());
  }

  void check_bias(int64_t outputs) const {
    if (bias.defined() && bias.shape() != Shape{outputs}) {
      fail(who, ": the bias is ", bias.shape(), ", but there are ", outputs, " outputs");
    }
  }

  // Casts them to a type that the device's kernel takes, if there is one: theirs, or else its lane.
  bool prepare(call::Convolution call, const Shape& x_shape) {
    if (x.numel() == 0 || weight.numel() == 0 || needs_second_derivative()) return false;
    for (const DType tried : {type, lane_of(type)}) {
      call.x = Array::borrow(nullptr, x_shape, tried, x.device());
      call.weight = Array::borrow(nullptr, weight.shape(), tried, x.device());
      if (!accepts(x.device(), call)) continue;
      for (Tensor* input : {&x, &weight, &bias})
        *input = input->defined() ? input->to(tried) : Tensor();
      return true;
    }
    return false;
  }
};

template <class Options>
call::Convolution settings_of(const char* who, int axes, const Options& options) {
  return {.pass = Pass::output,
          .stride = options.stride.for_axes(axes, who, "stride", 1),
          .padding = options.padding.for_axes(axes, who, "padding", 0),
          .dilation = options.dilation.for_axes(axes, who, "dilation", 1),
          .groups = options.groups};
}

// Such a convolution is a matmul, and cuDNN's quick engines for it are not used.
bool is_pointwise(const Tensor& weight, const call::Convolution& settings) {
  return weight.shape().part(2, weight.rank()).product() == 1 && settings.groups == 1 &&
         settings.stride.product() == 1 && settings.padding == Dims::filled(weight.rank() - 2, 0);
}

Tensor convolve(Inputs in, const ConvOptions& options);

Tensor convolve_same(Inputs in, ConvOptions options) {
  options.padding = 0;
  call::Convolution settings = settings_of(in.who, in.x.rank() - 2, options);
  if (settings.stride.product() != 1)
    fail(in.who, ": the padding `same` needs a stride of 1, not ", settings.stride);
  for (int i = 0; i < settings.padding.size(); ++i) {
    const int64_t total = std::max<int64_t>(in.weight.size(i + 2) - 1, 0) * settings.dilation[i];
    settings.padding[i] = total / 2;
    if (total % 2 == 1) in.x = pad(in.x, i + 1, 0, 1);
  }
  options.padding = settings.padding;
  return convolve(std::move(in), options);
}

Tensor convolve(Inputs in, const ConvOptions& options) {
  const char* who = in.who;
  const int axes = in.x.rank() - 2;
  if (options.padding == Dims{same}) return convolve_same(std::move(in), options);
  const call::Convolution settings = settings_of(who, axes, options);
  const Shape shape = output_shape(who, in.x.shape(), in.weight.shape(), settings);
  in.check_bias(shape.back());
  if (const auto better = detail::without_stride(in.x, in.weight, settings, shape))
    return convolve({who, axes, better->first, better->second, in.bias}, {});
  if (Tensor y = detail::convolve_long_kernel(in.x, in.weight, settings, shape); y.defined())
    return in.bias.defined() ? std::move(y) + in.bias : y.contiguous();
  if (in.x.device().is_cuda() && is_pointwise(in.weight, settings))
    return linear(in.x, in.weight.flatten(1), in.bias);
  if (!in.prepare(settings, in.x.shape()))
    return detail::convolve_composed(in.x, in.weight, in.bias, settings, shape);
  call::Convolution call = settings;
  call.x = in.x.array();
  call.weight = in.weight.array();
  if (in.bias.defined()) call.bias = in.bias.array().contiguous();
  // Added apart, the bias is fused with what follows.
  if (in.bias.defined() && refusal(in.x.device(), call) != nullptr) {
    const Tensor bias = std::exchange(in.bias, {});
    const DType type = in.type;
    return (convolve(std::move(in), options) + bias).to(type);
  }
  const auto backward = [settings](Backward& b) {
    const Array dy = b.upstream().array().contiguous();
    if (b.wants(0))
      b.give(0,
             Tensor(run_pass(settings, Pass::input_gradient, dy, b.input(1).array(), b.shape(0))));
    if (b.wants(1))
      b.give(1,
             Tensor(run_pass(settings, Pass::weight_gradient, b.input(0).array(), dy, b.shape(1))));
    b.give(2, Tensor(dy));
  };
  return record(who, run_pass(call, Pass::output, in.x.array(), in.weight.array(), shape),
                {in.x, in.weight, in.bias}, backward, Save::others)
      .to(in.type);
}

Tensor convolve_transposed(Inputs in, const ConvTransposeOptions& options) {
  const char* who = in.who;
  const int axes = in.x.rank() - 2;
  const call::Convolution settings = settings_of(who, axes, options);
  const Dims extra = options.output_padding.for_axes(axes, who, "output_padding", 0);
  if (options.groups < 1 || in.weight.size(0) != in.x.size(-1) ||
      in.x.size(-1) % options.groups != 0) {
    fail(who, ": cannot apply a weight of ", in.weight.shape(), " in ", options.groups,
         " groups to ", in.x.shape(), ", whose last axis is the channels");
  }
  Shape shape = in.x.shape().with(axes + 1, in.weight.size(1) * options.groups);
  bool exact_adjoint = true;
  for (int i = 0; i < axes; ++i) {
    if (extra[i] >= std::max(settings.stride[i], settings.dilation[i])) {
      fail(who, ": the output_padding, ", extra, ", must be below the stride or the dilation");
    }
    exact_adjoint = exact_adjoint && extra[i] < settings.stride[i];
    const int64_t reach = (in.weight.size(i + 2) - 1) * settings.dilation[i] + 1;
    shape[i + 1] =
        (shape[i + 1] - 1) * settings.stride[i] - 2 * settings.padding[i] + reach + extra[i];
    if (shape[i + 1] < 1 || in.x.size(i + 1) == 0 || in.weight.size(i + 2) == 0) {
      fail(who, ": a kernel of ", in.weight.shape(), " leaves nothing of ", in.x.shape(),
           " with padding ", settings.padding);
    }
  }
  in.check_bias(shape.back());
  if (!exact_adjoint || !in.prepare(settings, shape))
    return detail::transpose_composed(in.x, in.weight, in.bias, settings, shape);
  const auto backward = [settings](Backward& b) {
    const Array dy = b.upstream().array().contiguous();
    if (b.wants(0))
      b.give(0, Tensor(run_pass(settings, Pass::output, dy, b.input(1).array(), b.shape(0))));
    if (b.wants(1))
      b.give(1,
             Tensor(run_pass(settings, Pass::weight_gradient, dy, b.input(0).array(), b.shape(1))));
  };
  Tensor y =
      record(who, run_pass(settings, Pass::input_gradient, in.x.array(), in.weight.array(), shape),
             {in.x, in.weight}, backward, Save::others);
  return (in.bias.defined() ? std::move(y) + in.bias : y).to(in.type);
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve({"conv1d", 1, x, weight, bias}, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve({"conv2d", 2, x, weight, bias}, options);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve({"conv3d", 3, x, weight, bias}, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed({"conv_transpose1d", 1, x, weight, bias}, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed({"conv_transpose2d", 2, x, weight, bias}, options);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed({"conv_transpose3d", 3, x, weight, bias}, options);
}

}  // namespace reel
