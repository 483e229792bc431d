// A device without a kernel for the joiner finds the logits of a few frames at a time, in each
// pass.
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/linalg/array_matmul.hpp>
#include <reel/core/algorithms/reduce.hpp>
#include <reel/core/arrays/lowered.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>
#include <reel/core/random.hpp>
#include <reel/losses/transducer/cells.hpp>

namespace reel::losses {
namespace {

using detail::multiply;

constexpr const char* who = transducer_name;
constexpr DType single = DType::float32;

struct Inputs {
  Tensor encoded, predicted, weight, bias;

  // That of the logits.
  Shape checked_shape(const TransducerOptions& options) const {
    if (encoded.rank() != 3 || predicted.rank() != 3 ||
        encoded.shape().with(1, 0) != predicted.shape().with(1, 0) || encoded.size(2) == 0 ||
        !is_floating(type())) {
      fail(who, ": the encoder's output is ", encoded.shape(), " and the predictor's ",
           predicted.shape(), ", not floating [batch, time, width] and [batch, labels + 1, width]");
    }
    detail::check_linear(who, encoded, weight, bias);
    for (const Tensor* other : {&predicted, &weight, &bias}) {
      if (other->defined()) check_same_device(who, encoded.array(), other->array());
    }
    if (!(options.dropout >= 0 && options.dropout < 1))
      fail(who, ": the dropout is ", options.dropout, ", not in [0, 1)");
    return {encoded.size(0), encoded.size(1), predicted.size(1), weight.size(0)};
  }

  DType type() const {
    return detail::matmul_type(
        promote(promote(encoded.dtype(), predicted.dtype()), weight.dtype()));
  }

  void give_to(call::Joiner& call, DType type) const {
    call.encoded = encoded.array().to(type).contiguous();
    call.predicted = predicted.array().to(type).contiguous();
    call.weight = lowered(weight.array(), type).contiguous();
    if (bias.defined()) call.bias = lowered(bias.array(), type).contiguous();
  }
};

// Some frames' hidden values, as [cells, width], and their logits. Cells that are not live hold 0.
struct Piece {
  const call::Joiner& call;
  Shape shape;
  Array kept, hidden;
  Cells cells;

  Piece(const call::Joiner& of, const Lattice& lattice, int64_t first)
      : call(of), cells{lattice, {}, first} {
    const Array encoded = call.encoded.slice(1, first, first + call.frames_in_draw).unsqueeze(2);
    shape = encoded.shape().with(2, lattice.cells[2]);
    if (call.dropout > 0) {
      kept = Array::empty(shape, DType::boolean, lattice.device);
      dispatch(lattice.device, call::Random{call.state, kept, 1 - call.dropout,
                                            static_cast<uint64_t>(first / call.frames_in_draw)});
    }
    Map map(who);
    const Expr both = map.read(encoded) + map.read(call.predicted.unsqueeze(1));
    const Expr live = map.read(lattice.live(first, first + shape[1]).array().unsqueeze(3));
    hidden = map.result(where(live, dropped(map, call.is_relu ? relu(both) : tanh(both)), 0))
                 .reshape({-1, shape[3]});
    cells.logits =
        multiply(who, hidden, call.weight.transpose(0, 1), call.bias).reshape(shape.with(3, -1));
  }

  Expr dropped(Map& map, const Expr& x) const {
    return call.dropout > 0 ? where(map.read(kept), x * (1 / (1 - call.dropout)), 0) : x;
  }

  void add_gradients() const {
    const Array g =
        cells.gradient(call.norms, call.shares, call.upstream).reshape({hidden.size(0), -1});
    Map map(who);
    const Expr upstream = dropped(map, map.read(multiply(who, g, call.weight).reshape(shape)));
    const Expr y = map.read(hidden.reshape(shape)) * (1 - call.dropout);
    const Array slopes =
        map.result(call.is_relu ? where(y <= 0, 0, upstream) : upstream * (1 - y * y));
    const auto add = [](const Array& total, const Array& more) {
      Map sum(who);
      sum.write(total, sum.read(total) + sum.read(more.reshape(total.shape())));
      sum.run();
    };
    add(call.d_encoded.slice(1, cells.first, cells.first + shape[1]),
        reduce(Scalar::add, slopes, {2}));
    add(call.d_predicted, reduce(Scalar::add, slopes, {1}));
    add(call.d_weight, multiply(who, g.transpose(0, 1), hidden, {}, {.wide = true}));
    add(call.d_bias, reduce(Scalar::add, g, {0}));
  }
};

void run(const call::Joiner& call, const Lattice& lattice) {
  if (accepts(lattice.device, call)) return dispatch(lattice.device, call::Joiner(call));
  for (const Array* x : {&call.d_encoded, &call.d_predicted, &call.d_weight, &call.d_bias}) {
    if (x->defined()) fill(*x, 0);
  }
  for (int64_t first = 0; first < lattice.cells[1]; first += call.frames_in_draw) {
    const Piece piece(call, lattice, first);
    call.shares.defined() ? piece.add_gradients() : piece.cells.score(call.arcs, call.norms);
  }
}

// With its arcs and norms.
call::Joiner scored(const Inputs& in, DType type, const Lattice& lattice,
                    const TransducerOptions& options) {
  const int64_t most_elements = lattice.device.is_cuda() ? 1 << 26 : 1 << 22;
  const int64_t frame =
      lattice.cells[0] * lattice.cells[2] * std::max(in.weight.size(0), in.weight.size(1));
  call::Joiner call{.batch = lattice.batch,
                    .is_relu = options.activation == JoinerActivation::relu,
                    .dropout = options.dropout,
                    .frames_in_draw = std::max<int64_t>(most_elements / frame, 1),
                    .arcs = lattice.empty_cells(lattice.batch.arc_count(), DType::float64),
                    .norms = lattice.empty_cells(2, single)};
  if (options.dropout > 0) call.state = random_bits({2}, lattice.device);
  in.give_to(call, type);
  run(call, lattice);
  call.encoded = call.predicted = call.weight = call.bias = {};
  return call;
}

Tensor fused_log_total(const Inputs& in, DType type, const Lattice& lattice,
                       const TransducerOptions& options) {
  Operation operation(who, {in.encoded, in.predicted, in.weight, in.bias}, Save::inputs);
  call::Joiner forward = scored(in, type, lattice, options);
  const Lattice::Sum sum = lattice.sum(std::exchange(forward.arcs, {}), operation.recorded());
  forward.shares = sum.shares;
  return operation.finish(sum.log_total, [forward, lattice, type](Backward& b) {
    call::Joiner call = forward;
    Inputs{b.input(0), b.input(1), b.input(2), b.input(3)}.give_to(call, type);
    call.upstream = (-b.upstream()).to(single).contiguous().release();
    const std::array gradients{&call.d_encoded, &call.d_predicted, &call.d_weight, &call.d_bias};
    for (int i = 0; i < 4; ++i)
      *gradients[i] =
          Array::empty(i < 3 ? b.shape(i) : Shape{call.weight.size(0)}, single, lattice.device);
    run(call, lattice);
    for (int i = 0; i < 4; ++i) b.give(i, Tensor(*gradients[i]));
  });
}

Tensor all_logits(const Inputs& in, DType type, const Lattice& lattice,
                  const TransducerOptions& options) {
  const Tensor both = where(lattice.live(0, lattice.cells[1]).unsqueeze(3),
                            in.encoded.unsqueeze(2) + in.predicted.unsqueeze(1), 0)
                          .to(type);
  return linear(dropout(options.activation == JoinerActivation::relu ? relu(both) : tanh(both),
                        options.dropout),
                in.weight, in.bias);
}

}  // namespace

Tensor transducer_from_joiner(const Tensor& encoded, const Tensor& predicted, const Tensor& weight,
                              const Tensor& bias, const Tensor& targets,
                              const Tensor& input_lengths, const Tensor& target_lengths,
                              const TransducerOptions& options) {
  const Composite composite(who);
  const Inputs in{encoded, predicted, weight, bias};
  const Lattice lattice(in.checked_shape(options), encoded.device(), targets, input_lengths,
                        target_lengths, options);
  const DType type = in.type();
  const Autocast off(single);
  const bool fuses = !lattice.is_empty() &&
                     stays_fused(who, unless(type != DType::float64 && !needs_second_derivative(),
                                             "it is float64, or a second derivative may be taken"));
  const Tensor log_total = fuses
                               ? fused_log_total(in, type, lattice, options)
                               : lattice.composed_log_total(all_logits(in, type, lattice, options));
  return lattice.reduced(lattice.losses(log_total, lane_of(type)));
}

TransducerAlignment transducer_align_from_joiner(const Tensor& encoded, const Tensor& predicted,
                                                 const Tensor& weight, const Tensor& bias,
                                                 const Tensor& targets, const Tensor& input_lengths,
                                                 const Tensor& target_lengths,
                                                 const TransducerOptions& options) {
  const Inputs in{encoded, predicted, weight, bias};
  const Lattice lattice(in.checked_shape(options), encoded.device(), targets, input_lengths,
                        target_lengths, options);
  return lattice.best_path(lattice.is_empty() ? Array()
                                              : scored(in, in.type(), lattice, options).arcs);
}

}  // namespace reel::losses
