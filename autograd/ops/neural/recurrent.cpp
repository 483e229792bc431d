#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/neural/fused_recurrent.hpp>
#include <reel/core/dispatch/exporter.hpp>

namespace reel {
namespace {

void check_recurrent(Cell cell, const Tensor& x, const std::vector<RecurrentWeights>& directions,
                     const RecurrentState& initial) {
  if (directions.empty() || directions.size() > 2 || directions[0].weight_hh.rank() != 2) {
    fail("recurrent: there must be weights for one or two directions");
  }
  const int64_t hidden = directions[0].weight_hh.size(1);
  const int64_t rows = gates_of(cell) * hidden;
  for (const RecurrentWeights& w : directions) {
    if (x.rank() != 3 || x.size(1) == 0 || w.weight_ih.shape() != Shape{rows, x.size(2)} ||
        w.weight_hh.shape() != Shape{rows, hidden}) {
      fail("recurrent: cannot apply weights of ", w.weight_ih.shape(), " and ", w.weight_hh.shape(),
           " to ", x.shape(), ", which must be [batch, time above 0, inputs]");
    }
  }
  const Shape shape{directions.size(), x.size(0), hidden};
  for (const Tensor* state : {&initial.h, &initial.c}) {
    if (state->defined() && state->shape() != shape)
      fail("recurrent: the initial state is ", state->shape(), ", not ", shape);
  }
  if (initial.c.defined() && cell != Cell::lstm) fail("recurrent: only an LSTM has a state c");
}

// From the input's and the state's shares of the gates.
RecurrentState advance(Cell cell, const Tensor& from_input, Tensor from_state,
                       const RecurrentState& old) {
  if (cell == Cell::gru) {
    const std::vector<Tensor> a = chunk(from_input, 3, 1);
    const std::vector<Tensor> b = chunk(from_state, 3, 1);
    const Tensor fresh = tanh(a[2] + sigmoid(a[0] + b[0]) * b[2]);
    return {fresh + sigmoid(a[1] + b[1]) * (old.h - fresh)};
  }
  Tensor gates = std::move(from_state) + from_input;
  if (cell != Cell::lstm)
    return {cell == Cell::tanh ? tanh(std::move(gates)) : relu(std::move(gates))};
  const std::vector<Tensor> g = chunk(gates, 4, 1);
  const Tensor c = sigmoid(g[1]) * old.c + sigmoid(g[0]) * tanh(g[2]);
  return {sigmoid(g[3]) * tanh(c), c};
}

// A step at a time. `live` is [batch, time, 1], or not defined.
RecurrentResult run_direction(Cell cell, const Tensor& x, const RecurrentWeights& w, bool backwards,
                              const Tensor& live, RecurrentState state) {
  const Tensor weight = Autocast::lowered(w.weight_hh);
  const Tensor bias = Autocast::lowered(w.bias_hh);
  std::vector<Tensor> steps = unbind(linear(x, w.weight_ih, w.bias_ih), 1);
  for (int64_t i = 0; i < x.size(1); ++i) {
    const int64_t t = backwards ? x.size(1) - 1 - i : i;
    RecurrentState next = advance(cell, steps[t], linear(state.h, weight, bias), state);
    steps[t] = next.h;
    if (live.defined()) {
      next.h = where(live.select(1, t), next.h, state.h);
      if (cell == Cell::lstm) next.c = where(live.select(1, t), next.c, state.c);
    }
    state = std::move(next);
  }
  return {stack(steps, 1), state};
}

RecurrentResult exported(Cell cell, const Tensor& x,
                         const std::vector<RecurrentWeights>& directions, const Tensor& lengths,
                         const RecurrentState& initial) {
  const auto array = [](const Tensor& t) { return t.defined() ? t.array() : Array(); };
  const auto stacked = [&](Tensor RecurrentWeights::* member) {
    std::vector<Tensor> each;
    each.reserve(directions.size());
    for (const RecurrentWeights& w : directions)
      each.push_back((w.*member).defined() ? w.*member
                                           : zeros({w.weight_hh.size(0)}, options_of(x)));
    return stack(each).release();
  };
  const Shape state{std::ssize(directions), x.size(0), directions[0].weight_hh.size(1)};
  const RecurrentResult result{
      empty(x.shape().with(2, state[0] * state[2]), options_of(x)),
      {empty(state, options_of(x)), cell == Cell::lstm ? empty(state, options_of(x)) : Tensor()}};
  exporter()->recur({gates_of(cell), cell == Cell::relu, x.array(),
                     stacked(&RecurrentWeights::weight_ih), stacked(&RecurrentWeights::weight_hh),
                     stacked(&RecurrentWeights::bias_ih), stacked(&RecurrentWeights::bias_hh),
                     array(lengths), array(initial.h), array(initial.c), result.output.array(),
                     result.state.h.array(), array(result.state.c)});
  return result;
}

}  // namespace

RecurrentResult recurrent(Cell cell, const Tensor& x,
                          const std::vector<RecurrentWeights>& directions, const Tensor& lengths,
                          const RecurrentState& initial) {
  const Composite composite("recurrent");
  check_recurrent(cell, x, directions, initial);
  if (exporter() != nullptr) return exported(cell, x, directions, lengths, initial);
  Tensor live;
  if (lengths.defined())
    live = detail::live_positions("recurrent", lengths, x.size(0), x.size(1)).unsqueeze(2);
  const Tensor input = live.defined() ? where(live, x, 0) : x;
  if (RecurrentResult fused = detail::fused_recurrent(cell, input, directions, lengths, initial);
      fused.output.defined())
    return fused;
  const Tensor none =
      zeros({x.size(0), directions[0].weight_hh.size(1)}, options_of(directions[0].weight_hh));
  std::vector<Tensor> outputs;
  std::vector<Tensor> h;
  std::vector<Tensor> c;
  for (int d = 0; d < std::ssize(directions); ++d) {
    const RecurrentState start{initial.h.defined() ? initial.h[d] : none,
                               initial.c.defined() ? initial.c[d] : none};
    const RecurrentResult result = run_direction(cell, input, directions[d], d == 1, live, start);
    outputs.push_back(result.output);
    h.push_back(result.state.h);
    c.push_back(result.state.c);
  }
  Tensor output = outputs.size() == 1 ? outputs[0] : cat(outputs, 2);
  return {live.defined() ? where(live, std::move(output), 0) : output,
          {stack(h), cell == Cell::lstm ? stack(c) : Tensor()}};
}

}  // namespace reel
