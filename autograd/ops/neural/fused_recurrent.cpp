#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/linalg/array_matmul.hpp>
#include <reel/autograd/ops/neural/fused_recurrent.hpp>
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

using Kind = call::Recurrent::Cell;

const char* name_of(Kind cell) { return cell == Kind::lstm ? "lstm" : "gru"; }

// Of the operation whose inputs are those of `recur`, in order.
void give_gradients(Backward& b, call::Recurrent call, DType weight_type) {
  const Device device = call.gates.device();
  const Shape state{call.cells.size(2), call.cells.size(0), call.cells.size(3)};
  const char* who = name_of(call.cell);
  const bool is_lstm = call.cell == Kind::lstm;
  call.dy = b.upstream(0).defined() ? b.upstream(0).array().contiguous().reshape(call.cells.shape())
                                    : filled(call.cells.shape(), 0, call.gates.dtype(), device);
  call.dlast_h = as_state(b.upstream(1), state, device);
  call.dgates = Array::empty(call.gates.shape(), call.gates.dtype(), device);
  call.dfirst_h = Array::empty(state, DType::float32, device);
  if (is_lstm) {
    call.dlast_c = as_state(b.upstream(2), state, device);
    call.dfirst_c = Array::empty(state, DType::float32, device);
  } else {
    call.dinputs = Array::empty(call.gates.shape(), call.gates.dtype(), device);
  }
  dispatch(device, call, who);
  b.give(0, Tensor((is_lstm ? call.dgates : call.dinputs).reshape(b.shape(0))));
  if (b.wants(1))
    b.give(1, Tensor(multiply(who, by_direction(call.dgates).transpose(1, 2),
                              by_direction(call.previous), {},
                              {.wide = weight_type == DType::float32})));
  b.give(2, Tensor(call.dgates));
  b.give(3, Tensor(call.dfirst_h));
  if (is_lstm) b.give(4, Tensor(call.dfirst_c));
}

// `inputs` is [batch, time, directions * gates * hidden]; the kernel writes the gates over it.
RecurrentResult recur(Kind cell, Tensor inputs, const Tensor& weight, const Tensor& bias,
                      const RecurrentState& initial, const Tensor& lengths) {
  const Device device = inputs.device();
  const DType type = inputs.dtype();
  const Shape shape{inputs.size(0), inputs.size(1), weight.size(0), weight.size(2)};
  const Shape state{shape[2], shape[0], shape[3]};
  const bool is_lstm = cell == Kind::lstm;
  Operation operation(name_of(cell), {inputs, weight, bias, initial.h, initial.c});
  call::Recurrent call{
      .cell = cell,
      .gates = writable(std::move(inputs).release(), type).reshape(shape.with(3, -1)),
      .weight = weight.array().to(type),
      .bias = is_lstm ? Array() : bias.array().to(DType::float32),
      .lengths = lengths.defined() ? lengths.array().to(DType::int32).contiguous() : Array(),
      .first_h = as_state(initial.h, state, device),
      .first_c = is_lstm ? as_state(initial.c, state, device) : Array(),
      .y = Array::empty(shape, type, device),
      .previous = Array::empty(shape, type, device),
      .cells = Array::empty(shape, DType::float32, device),
      .last_h = Array::empty(state, DType::float32, device),
      .last_c = is_lstm ? Array::empty(state, DType::float32, device) : Array()};
  dispatch(device, call, name_of(cell));
  std::vector<Array> outputs{std::exchange(call.y, {}).reshape({shape[0], shape[1], -1}),
                             std::exchange(call.last_h, {})};
  if (is_lstm) outputs.push_back(std::exchange(call.last_c, {}));
  call.first_h = {};
  const std::vector<Tensor> results = operation.finish(
      std::move(outputs), [call, first_c = is_lstm ? Tensor(call.first_c) : Tensor(),
                           weight_type = weight.dtype()](Backward& b) {
        if (first_c.defined()) first_c.array();  // throws if it is a Parameter, updated since
        give_gradients(b, call, weight_type);
      });
  return {results[0], {results[1], is_lstm ? results[2] : Tensor()}};
}

}  // namespace

RecurrentResult fused_recurrent(Cell cell, const Tensor& x,
                                const std::vector<RecurrentWeights>& directions,
                                const Tensor& lengths, const RecurrentState& initial) {
  if (cell != Cell::lstm && cell != Cell::gru) return {};
  const Kind kind = cell == Cell::lstm ? Kind::lstm : Kind::gru;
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
               call::Recurrent{.cell = kind,
                               .weight = Array::borrow(nullptr, first.array().unsqueeze(0).shape(),
                                                       type, x.device())})) {
    return {};
  }
  // Both directions' shares of the input are one product.
  std::vector<Tensor> of_input;
  std::vector<Tensor> of_state;
  std::vector<Tensor> input_biases;
  std::vector<Tensor> state_biases;
  const auto or_zeros = [&](const Tensor& bias) {
    return bias.defined() ? bias : zeros({first.size(0)}, options_of(first));
  };
  for (const RecurrentWeights& w : directions) {
    of_input.push_back(w.weight_ih);
    of_state.push_back(w.weight_hh);
    const bool joined = kind == Kind::lstm && w.bias_hh.defined();
    input_biases.push_back(joined ? or_zeros(w.bias_ih) + w.bias_hh : or_zeros(w.bias_ih));
    if (kind == Kind::gru) state_biases.push_back(or_zeros(w.bias_hh));
  }
  RecurrentResult result =
      recur(kind, linear(x, cat(of_input), cat(input_biases)), stack(of_state),
            kind == Kind::gru ? stack(state_biases) : Tensor(), initial, lengths);
  for (Tensor* state : {&result.state.h, &result.state.c}) {
    if (state->defined()) *state = state->to(first.dtype());
  }
  return result;
}

}  // namespace reel::detail
