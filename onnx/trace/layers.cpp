// Convolutions, pooling, norms and recurrent layers, as ONNX operators.
#include <algorithm>
#include <reel/onnx/trace/programs.hpp>
#include <reel/onnx/trace/translator.hpp>

namespace reel::onnx {
namespace {

Integers listed(const Dims& values) { return {values.begin(), values.end()}; }

Integers on_both_sides(const Dims& padding) {
  Integers pads = listed(padding);
  pads.insert(pads.end(), padding.begin(), padding.end());
  return pads;
}

Shape channels_first(Shape shape) {
  shape.insert(1, shape.back());
  return shape.part(0, shape.size() - 1);
}

// Pooling and resizing come with three spatial axes, of which the first may be made up.
int spatial_axes(const Array& x, const Array& y, const Dims& kernel) {
  int axes = 3;
  while (axes > 1 && x.size(4 - axes) * y.size(4 - axes) * kernel[3 - axes] == 1) --axes;
  return axes;
}

Array with_axes(Array x, int axes) {
  while (x.rank() > axes + 2) x = x.select(1, 0);
  return x;
}

// Windows that hang over the end are taken, and then cut off if y does not have them.
Value pooled(Graph& graph, const char* op, Value x, const Shape& y, const Dims& kernel,
             const Dims& stride, const Dims& padding, Attributes attributes) {
  const int axes = y.size() - 2;
  const auto own = [&](const Dims& three) { return three.part(3 - axes, 3); };
  attributes.insert({{"kernel_shape", listed(own(kernel))},
                     {"strides", listed(own(stride))},
                     {"pads", on_both_sides(own(padding))},
                     {"ceil_mode", int64_t{1}}});
  x = graph.shaped(op, {x}, Dims::filled(y.size(), INT32_MAX).with(0, y[0]).with(1, y[1]),
                   attributes);
  for (int axis = 2; axis < y.size(); ++axis) x = graph.slice(x, axis, 0, y[axis]);
  return x;
}

}  // namespace

Value Translator::read_channels_first(const Array& x) {
  Dims order{0, x.rank() - 1};
  for (int axis = 1; axis + 1 < x.rank(); ++axis) order.push_back(axis);
  return graph_.permute(buffers_.read(x), order);
}

void Translator::write_channels_last(const Array& out, Value value) {
  Dims order{0};
  for (int axis = 2; axis < out.rank(); ++axis) order.push_back(axis);
  order.push_back(1);
  buffers_.write(out, graph_.permute(value, order));
}

void Translator::translate(const call::Convolution& call) {
  using Pass = call::Convolution::Pass;
  if (call.pass == Pass::weight_gradient)
    fail(who, ": a convolution's gradient cannot be exported");
  const bool is_transposed = call.pass == Pass::input_gradient;
  const Array& out = is_transposed ? call.x : call.y;
  std::vector<Value> inputs{read_channels_first(is_transposed ? call.y : call.x),
                            buffers_.read(call.weight)};
  if (call.bias.defined()) inputs.push_back(buffers_.read(call.bias));
  Attributes attributes{{"strides", listed(call.stride)},
                        {"dilations", listed(call.dilation)},
                        {"pads", on_both_sides(call.padding)},
                        {"group", call.groups}};
  if (is_transposed) {
    Integers extra;
    for (int i = 0; i < call.stride.size(); ++i)
      extra.push_back(call.x.size(i + 1) + 2 * call.padding[i] -
                      (call.y.size(i + 1) - 1) * call.stride[i] -
                      (call.weight.size(i + 2) - 1) * call.dilation[i] - 1);
    attributes["output_padding"] = extra;
  }
  write_channels_last(out, graph_.shaped(is_transposed ? "ConvTranspose" : "Conv", inputs,
                                         channels_first(out.shape()), attributes));
}

void Translator::translate(const call::MaxPool& call) {
  if (call.gradient) fail(who, ": max_pool's gradient cannot be exported");
  const int axes = spatial_axes(call.x, call.y, call.kernel);
  const Array y = with_axes(call.y, axes);
  write_channels_last(y, pooled(graph_, "MaxPool", read_channels_first(with_axes(call.x, axes)),
                                channels_first(y.shape()), call.kernel, call.stride, call.padding,
                                {{"dilations", listed(call.dilation.part(3 - axes, 3))}}));
}

void Translator::translate(const call::Resample& call) {
  using Kind = call::Resample::Kind;
  if (call.adjoint) fail(who, ": the gradient of ", graph_.origin, " cannot be exported");
  const int axes =
      std::max(spatial_axes(call.x, call.y, call.kernel), call.kind > Kind::adaptive_pool ? 2 : 1);
  const Array y = with_axes(call.y, axes);
  const Shape shape = channels_first(y.shape());
  Value x = read_channels_first(with_axes(call.x, axes));
  if (call.kind == Kind::pool || call.kind == Kind::pool_without_padding) {
    x = pooled(graph_, "AveragePool", x, shape, call.kernel, call.stride, call.padding,
               {{"count_include_pad", int64_t{call.kind == Kind::pool ? 1 : 0}}});
  } else if (call.kind == Kind::adaptive_pool) {
    for (int axis = 2; axis < shape.size(); ++axis) {
      Shape windows = graph_[x].shape;
      if (windows[axis] % shape[axis] != 0)
        fail(who, ": ", graph_.origin, " can be exported only for windows of one size");
      windows.insert(axis + 1, std::exchange(windows[axis], shape[axis]) / shape[axis]);
      const Shape means = graph_[x].shape.with(axis, shape[axis]);
      x = graph_.shaped("ReduceMean", {graph_.reshape(x, windows), graph_.list(Integers{axis + 1})},
                        means, {{"keepdims", int64_t{0}}});
    }
  } else {
    const char* placing = call.align_corners ? "align_corners" : "half_pixel";
    // Otherwise onnxruntime moves the channels last, where it has no cubic kernel.
    const auto as_one = [&](const Shape& s) {
      return call.kind == Kind::cubic ? s.with(0, s[0] * s[1]).with(1, 1) : s;
    };
    x = graph_.reshape(x, as_one(graph_[x].shape));
    x = graph_.shaped("Resize", {x, absent, absent, graph_.list(as_one(shape))}, as_one(shape),
                      {{"mode", call.kind == Kind::linear ? "linear" : "cubic"},
                       {"coordinate_transformation_mode", placing}});
    x = graph_.reshape(x, shape);
  }
  write_channels_last(y, x);
}

void Translator::layer_norm(const Array& x, const Array& weight, const Array& bias, double eps,
                            const Array& out) {
  graph_.origin = "layer_norm";
  const DType type = lane_of(x.dtype());
  const auto factor = [&](const Array& given, int otherwise) {
    return given.defined() ? graph_.cast(buffers_.read(given), type)
                           : graph_.expand(graph_.integer(otherwise, type), {x.size(-1)});
  };
  buffers_.write(
      out, graph_.shaped("LayerNormalization", {factor(x, 0), factor(weight, 1), factor(bias, 0)},
                         x.shape(), {{"epsilon", static_cast<float>(eps)}}));
}

void Translator::recur(const Recurrence& layer) {
  graph_.origin = "recurrent";
  const Shape& state = layer.last_h.shape();
  const auto in_onnx_order = [&](const Array& x) {
    const Integers order = layer.gates == 4 ? Integers{0, 3, 1, 2}
                                            : (layer.gates == 3 ? Integers{1, 0, 2} : Integers{0});
    const Shape blocks{state[0], layer.gates, x.numel() / state[0] / layer.gates};
    return graph_.reshape(
        graph_.shaped("Gather", {graph_.reshape(buffers_.read(x), blocks), graph_.list(order)},
                      blocks, {{"axis", int64_t{1}}}),
        x.shape());
  };
  const auto optional = [&](const Array& x, DType type) {
    return x.defined() ? graph_.cast(buffers_.read(x), type) : absent;
  };
  const DType type = layer.x.dtype();
  const Value biases =
      graph_.shaped("Concat", {in_onnx_order(layer.bias_ih), in_onnx_order(layer.bias_hh)},
                    {state[0], 2 * layer.gates * state[2]}, {{"axis", int64_t{1}}});
  const Value lengths = optional(layer.lengths, DType::int32);
  std::vector<Value> inputs{buffers_.read(layer.x.transpose(0, 1)),
                            in_onnx_order(layer.weight_ih),
                            in_onnx_order(layer.weight_hh),
                            biases,
                            lengths,
                            optional(layer.first_h, type)};
  Attributes attributes{{"hidden_size", state[2]},
                        {"direction", state[0] == 2 ? "bidirectional" : "forward"}};
  if (layer.gates == 4) inputs.push_back(optional(layer.first_c, type));
  if (layer.gates == 3) attributes["linear_before_reset"] = int64_t{1};
  if (layer.is_relu) attributes["activations"] = std::vector<std::string>(state[0], "Relu");
  const Value y =
      graph_.shaped(layer.gates == 4 ? "LSTM" : (layer.gates == 3 ? "GRU" : "RNN"), inputs,
                    {layer.x.size(1), state[0], state[1], state[2]}, attributes);
  const Value h = graph_.shaped(kind::output, {y}, state);
  const Value c = layer.gates == 4 ? graph_.shaped(kind::output, {h}, state) : absent;
  buffers_.write(layer.y, graph_.reshape(graph_.permute(y, {2, 0, 1, 3}), layer.y.shape()));
  // A sample of no frames keeps its first state, where ONNX gives zeros.
  const auto write_state = [&](const Array& out, Value last, const Array& first) {
    if (lengths != absent && first.defined()) {
      const Value is_empty = graph_.test(
          "Equal", {graph_.reshape(lengths, {state[1], 1}), graph_.integer(0, DType::int32)});
      last = choose(graph_, is_empty, optional(first, type), last);
    }
    buffers_.write(out, last);
  };
  write_state(layer.last_h, h, layer.first_h);
  if (layer.gates == 4) write_state(layer.last_c, c, layer.first_c);
}

}  // namespace reel::onnx
