#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/linalg/array_matmul.hpp>
#include <reel/autograd/ops/neural/fused_lstm.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>

namespace reel::detail {
namespace {

Array as_state(const Tensor& x, const Shape& shape, Device device) {
  return x.defined() ? x.array().to(DType::float32).contiguous()
                     : filled(shape, 0, DType::float32, device);
}

// [batch, time, directions, width] as a matrix for each direction.
Array by_direction(const Array& x) { return x.reshape({-1, x.size(2), x.size(3)}).transpose(0, 1); }

void give_gradients(Backward& b, call::Lstm call, DType weight_type) {
  const Device device = call.gates.device();
  const Shape state = call.first_c.shape();
  call.dy = b.upstream(0).defined() ? b.upstream(0).array().contiguous().reshape(call.cells.shape())
                                    : filled(call.cells.shape(), 0, call.gates.dtype(), device);
  call.dlast_h = as_state(b.upstream(1), state, device);
  call.dlast_c = as_state(b.upstream(2), state, device);
  call.dgates = Array::empty(call.gates.shape(), call.gates.dtype(), device);
  call.dfirst_h = Array::empty(state, DType::float32, device);
  call.dfirst_c = Array::empty(state, DType::float32, device);
  const Array previous = std::exchange(call.previous, {});
  dispatch(device, call);
  b.give(0, Tensor(call.dgates.reshape(b.shape(0))));
  if (b.wants(1))
    b.give(1,
           Tensor(multiply("lstm", by_direction(call.dgates).transpose(1, 2),
                           by_direction(previous), {}, {.wide = weight_type == DType::float32})));
  b.give(2, Tensor(call.dfirst_h));
  b.give(3, Tensor(call.dfirst_c));
}

// `inputs` is [batch, time, directions * 4 * hidden]; the kernel writes the gates over it.
RecurrentResult recur(Tensor inputs, const Tensor& weight, const Tensor& lengths,
                      const RecurrentState& initial, DType state_type) {
  const Device device = inputs.device();
  const DType type = inputs.dtype();
  const Shape shape{inputs.size(0), inputs.size(1), weight.size(0), weight.size(2)};
  const Shape state{shape[2], shape[0], shape[3]};
  Operation operation("lstm", {inputs, weight, initial.h, initial.c});
  call::Lstm call{
      .gates = writable(std::move(inputs).release(), type).reshape(shape.with(3, -1)),
      .weight = weight.array().to(type),
      .lengths = lengths.defined() ? lengths.array().to(DType::int32).contiguous() : Array(),
      .first_h = as_state(initial.h, state, device),
      .first_c = as_state(initial.c, state, device),
      .y = Array::empty(shape, type, device),
      .previous = Array::empty(shape, type, device),
      .cells = Array::empty(shape, DType::float32, device),
      .last_h = Array::empty(state, DType::float32, device),
      .last_c = Array::empty(state, DType::float32, device)};
  dispatch(device, call);
  std::vector<Array> outputs{std::exchange(call.y, {}).reshape({shape[0], shape[1], -1}),
                             std::exchange(call.last_h, {}), std::exchange(call.last_c, {})};
  call.first_h = {};
  const std::vector<Tensor> results = operation.finish(
      std::move(outputs),
      [call, first_c = Tensor(call.first_c), weight_type = weight.dtype()](Backward& b) {
        first_c.array();  // throws if it is a Parameter that has been updated since
        give_gradients(b, call, weight_type);
      });
  return {results[0], {results[1].to(state_type), results[2].to(state_type)}};
}

}  // namespace

RecurrentResult fused_lstm(const Tensor& x, const std::vector<RecurrentWeights>& directions,
                           const Tensor& lengths, const RecurrentState& initial) {
  const Tensor& first = directions[0].weight_hh;
  const DType type = Autocast::type() != DType::float32 ? Autocast::type() : first.dtype();
  const auto suits = [&](const Tensor& t) {
    if (t.defined()) check_same_device("recurrent", x.array(), t.array());
    return !t.defined() || t.dtype() == first.dtype() || t.dtype() == type;
  };
  bool fits = lane_of(first.dtype()) == DType::float32 && x.numel() > 0 && first.numel() > 0 &&
              suits(x) && suits(initial.h) && suits(initial.c);
  for (const RecurrentWeights& w : directions) {
    fits = fits && suits(w.weight_ih) && suits(w.weight_hh);
    for (const Tensor* bias : {&w.bias_ih, &w.bias_hh})
      fits = fits && suits(*bias) && (!bias->defined() || bias->shape() == Shape{first.size(0)});
  }
  if (!fits || needs_second_derivative() ||
      !accepts(x.device(),
               call::Lstm{.weight = Array::borrow(nullptr, first.array().unsqueeze(0).shape(), type,
                                                  x.device())})) {
    return {};
  }
  // Both directions' shares of the input are one product.
  std::vector<Tensor> of_input;
  std::vector<Tensor> of_state;
  std::vector<Tensor> biases;
  for (const RecurrentWeights& w : directions) {
    of_input.push_back(w.weight_ih);
    of_state.push_back(w.weight_hh);
    const Tensor bias = w.bias_ih.defined() ? w.bias_ih : zeros({first.size(0)}, options_of(first));
    biases.push_back(w.bias_hh.defined() ? bias + w.bias_hh : bias);
  }
  return recur(linear(x, cat(of_input), cat(biases)), stack(of_state), lengths, initial,
               first.dtype());
}

}  // namespace reel::detail
