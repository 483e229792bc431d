// Windows of one size. The composed forms take an axis at a time.
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/neural/fused_resampling.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/exporter.hpp>

namespace reel {
namespace {

using detail::in_three;
using detail::with_three_sizes;

struct Windows {
  int axes;
  Dims kernel, stride, padding, dilation;
  Shape shape;  // of the result

  Windows(const char* who, const Tensor& x, const PerAxis& size, const MaxPoolOptions& options)
      : axes(detail::spatial_axes(who, x)),
        kernel(size.for_axes(axes, who, "kernel", 1)),
        stride(options.stride.empty() ? kernel : options.stride.for_axes(axes, who, "stride", 1)),
        padding(options.padding.for_axes(axes, who, "padding", 0)),
        dilation(options.dilation.for_axes(axes, who, "dilation", 1)),
        shape(x.shape()) {
    for (int i = 0; i < axes; ++i) {
      if (padding[i] > kernel[i] / 2)
        fail(who, ": the padding, ", padding, ", is over half of the kernel, ", kernel);
      const int64_t spare =
          x.size(i + 1) + 2 * padding[i] - reach(i) + (options.ceil_mode ? stride[i] - 1 : 0);
      if (spare < 0)
        fail(who, ": a kernel of ", kernel, " does not fit in ", x.shape(), " with padding ",
             padding);
      // No window starts in the padding at the end.
      shape[i + 1] = std::min(spare, x.size(i + 1) + padding[i] - 1) / stride[i] + 1;
    }
  }

  int64_t reach(int i) const { return (kernel[i] - 1) * dilation[i] + 1; }

  // The windows along spatial axis i, which is `axis` of x, in a new last axis.
  Tensor along(const Tensor& x, int axis, int i, Number outside) const {
    const int64_t end = (shape[i + 1] - 1) * stride[i] + reach(i);
    const Tensor padded =
        pad(x, axis, padding[i], std::max<int64_t>(0, end - padding[i] - x.size(axis)), outside);
    const Tensor all = padded.size(axis) > end ? padded.slice(axis, 0, end) : padded;
    const Tensor windows = all.unfold(axis, reach(i), stride[i]);
    return dilation[i] == 1 ? windows : windows.slice(-1, 0, reach(i), dilation[i]);
  }
};

// With each window's choice among its taps, in row-major order.
ValuesAndIndices largest(const Tensor& x, const Windows& windows, bool wants_choices) {
  call::MaxPool call{.x = with_three_sizes(x.array()),
                     .kernel = in_three(windows.kernel, 1),
                     .stride = in_three(windows.stride, 1),
                     .padding = in_three(windows.padding, 0),
                     .dilation = in_three(windows.dilation, 1)};
  bool small = x.numel() > 0 && checked_count("max_pool", call.kernel) <= call::MaxPool::most_taps;
  for (int i = 0; i < windows.axes; ++i)
    small = small && x.size(i + 1) + windows.reach(i) + windows.stride[i] < INT32_MAX / 2;
  if (!small || needs_second_derivative() || !accepts(x.device(), call)) {
    Tensor y = x;
    if (wants_choices) {
      for (int i = 0; i < windows.axes; ++i) y = windows.along(y, i + 1, i, -INFINITY);
      return max(y.flatten(x.rank()), -1);
    }
    for (int i = windows.axes - 1; i >= 0; --i)
      y = max(windows.along(y, i + 1, i, -INFINITY), -1).values;
    return {y, {}};
  }
  const Array y = Array::empty(windows.shape, x.dtype(), x.device());
  call.x = call.x.contiguous();
  call.y = with_three_sizes(y);
  call.choices = Array::empty(call.y.shape(), DType::uint8, x.device());
  dispatch(x.device(), call);
  call.x = call.y = Array();
  call.gradient = true;
  const auto backward = [settings = call](Backward& b) {
    const Array dx = Array::empty(b.shape(0), b.upstream().dtype(), b.upstream().device());
    call::MaxPool back = settings;
    back.x = with_three_sizes(dx);
    back.y = with_three_sizes(b.upstream().array().contiguous());
    dispatch(dx.device(), back);
    b.give(0, Tensor(dx));
  };
  return {record("max_pool", y, {x}, backward), Tensor(call.choices.reshape(windows.shape))};
}

}  // namespace

int detail::spatial_axes(const char* who, const Tensor& x) {
  if (x.rank() < 3 || x.rank() > 5 || !is_floating(x.array().dtype()) ||
      x.shape().part(1, x.rank() - 1).product() == 0) {
    fail(who, ": the input is ", x.dtype(), " ", x.shape(),
         ", not floating [batch, sizes..., channels] with 1 to 3 sizes above 0");
  }
  return x.rank() - 2;
}

Tensor max_pool(const Tensor& x, const PerAxis& kernel, const MaxPoolOptions& options) {
  return largest(x, Windows("max_pool", x, kernel, options), false).values;
}

ValuesAndIndices max_pool_with_indices(const Tensor& x, const PerAxis& kernel,
                                       const MaxPoolOptions& options) {
  const Windows windows("max_pool", x, kernel, options);
  if (exporter() != nullptr) fail("onnx::save: max_pool's indices cannot be exported");
  const auto [values, choices] = largest(x, windows, true);
  // Each tap's place along each axis is looked up, which spares a division for each element.
  Tensor indices;
  for (int i = 0; i < windows.axes; ++i) {
    const int64_t later = windows.kernel.part(i + 1, windows.axes).product();
    const Tensor taps =
        floor_divide(arange(windows.kernel.product(), x.device()), later) % windows.kernel[i];
    const Tensor starts =
        arange(windows.shape[i + 1], x.device()) * windows.stride[i] - windows.padding[i];
    const Tensor places = clamp(index_select(taps * windows.dilation[i], 0, choices) +
                                    starts.reshape(Dims::filled(x.rank(), 1).with(i + 1, -1)),
                                0, x.size(i + 1) - 1);
    indices = i == 0 ? places : indices * x.size(i + 1) + places;
  }
  return {values, indices};
}

Tensor avg_pool(const Tensor& x, const PerAxis& kernel, const AvgPoolOptions& options) {
  const Windows windows("avg_pool", x, kernel,
                        {options.stride, options.padding, 1, options.ceil_mode});
  using Kind = call::Resample::Kind;
  const call::Resample settings{
      .kind = options.count_include_pad ? Kind::pool : Kind::pool_without_padding,
      .kernel = windows.kernel,
      .stride = windows.stride,
      .padding = windows.padding};
  if (Tensor y = detail::fused_resample("avg_pool", x, windows.shape, settings); y.defined())
    return y;
  Tensor y = x.to(lane_of(x.dtype()));
  for (int i = 0; i < windows.axes; ++i) {
    const int64_t margin = options.count_include_pad ? windows.padding[i] : 0;
    const Tensor starts =
        arange(windows.shape[i + 1], x.device()) * windows.stride[i] - windows.padding[i];
    const Tensor counts =
        minimum(starts + windows.kernel[i], x.size(i + 1) + margin) - maximum(starts, -margin);
    y = sum(windows.along(y, i + 1, i, 0), -1) /
        counts.reshape(Dims::filled(x.rank(), 1).with(i + 1, -1));
  }
  return y.to(x.dtype());
}

}  // namespace reel
