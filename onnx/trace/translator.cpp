// The general calls and matmuls, as ONNX operators.
#include <algorithm>
#include <cmath>
#include <reel/core/algorithms/indexed.hpp>
#include <reel/onnx/trace/programs.hpp>
#include <reel/onnx/trace/translator.hpp>

namespace reel::onnx {

Translator::Translator(Graph& graph, Irregularities& irregular)
    : graph_(graph), buffers_(graph, irregular) {
  if (watchers.tracer != nullptr) fail(who, ": it cannot be called in a compiled step");
  watchers.tracer = this;
}

// A tensor that the function has kept has no values, so using it must be an error.
Translator::~Translator() {
  watchers.tracer = nullptr;
  for (const std::weak_ptr<Buffer>& each : made_) {
    if (const std::shared_ptr<Buffer> kept = each.lock()) {
      kept->set_version(kept->version() + 1);
      kept->role = Buffer::Role::abandoned;
    }
  }
}

std::shared_ptr<Buffer> Translator::new_buffer(Device device, int64_t bytes) {
  auto buffer = std::make_shared<Buffer>(device, bytes, Buffer::Planned());
  made_.push_back(buffer);
  return buffer;
}

Array Translator::input(const Shape& shape, DType type) {
  Array x = Array::empty(shape, type, Device::cpu());
  buffers_.write(x, graph_.add({.op = kind::input, .type = type, .shape = shape}));
  return x;
}

void Translator::output(const Array& x) {
  graph_.origin = "a result";
  graph_.outputs.push_back(buffers_.read(x));
}

// Only the count of a mask's true values comes this way.
void Translator::translate(const call::Reduce& /*call*/) {
  fail(who, ": a size that depends on values, as that of x[mask] does, cannot be exported");
}

void Translator::translate(const call::Random& /*call*/) {
  fail(who,
       ": random numbers cannot be exported; for dropout, call nn::set_training(model, false)");
}

void Translator::translate(const call::Custom& call) {
  fail(who, ": the kernel '", call.name, "' cannot be exported");
}

void Translator::translate(const call::Map& call) { translate_program(call, graph_, buffers_); }

// As the program that makes a smaller copy does it.
void Translator::translate(const call::Copy& call) {
  buffers_.write(call.to, graph_.cast(buffers_.read_distinct(call.from), lane_of(call.to.dtype())));
}

void Translator::translate(const call::Sort& call) {
  const Value x = buffers_.read(call.x);
  const Value keys =
      graph_.cast(x, call.x.dtype() == DType::boolean ? DType::int32 : call.x.dtype());
  const Shape& shape = call.order.shape();
  const Value best = graph_.shaped("TopK", {keys, graph_.list(Integers{shape[1]})}, shape,
                                   {{"largest", int64_t{call.descending ? 1 : 0}}});
  buffers_.write(call.order, graph_.add({kind::output, {best}, {}, DType::int64, shape}));
}

// An index that varies along its own axis alone, as an embedding's does, takes whole rows.
void Translator::translate(const call::Gather& call) {
  graph_.origin = call.who;
  Array x = call.x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != call.axis) x = x.slice(axis, 0, call.index.size(axis));
  }
  const Array line = without_repeats(call.index, call.axis);
  const bool takes_rows = line.numel() == line.size(call.axis);
  const Value index =
      takes_rows ? graph_.reshape(buffers_.read(line), {line.numel()}) : buffers_.read(call.index);
  buffers_.write(call.out,
                 graph_.shaped(takes_rows ? "Gather" : "GatherElements", {buffers_.read(x), index},
                               call.out.shape(), {{"axis", int64_t{call.axis}}}));
}

void Translator::translate(const call::Scatter& call) {
  static const std::map<Scalar, std::string> reductions{{Scalar::load, "none"},
                                                        {Scalar::add, "add"},
                                                        {Scalar::mul, "mul"},
                                                        {Scalar::maximum, "max"},
                                                        {Scalar::minimum, "min"}};
  graph_.origin = call.who;
  buffers_.write(
      call.out,
      graph_.shaped(
          "ScatterElements",
          {buffers_.read(call.out), buffers_.read(call.index), buffers_.read(call.source)},
          call.out.shape(), {{"axis", int64_t{call.axis}}, {"reduction", reductions.at(call.op)}}));
}

// Runtimes pack and quantise only a weight of two axes.
void Translator::translate(const call::Matmul& call) {
  const bool is_one = call.a.size(0) == 1;
  const auto operand = [&](const Array& x) {
    return graph_.cast(buffers_.read(is_one ? x.select(0, 0) : x), call.out.dtype());
  };
  const Array out = is_one ? call.out.select(0, 0) : call.out;
  Value y = graph_.shaped("MatMul", {operand(call.a), operand(call.b)}, out.shape());
  for (const Array* more : {&call.bias, &call.addend}) {
    if (more->defined()) y = graph_.apply("Add", {y, buffers_.read(*more)});
  }
  buffers_.write(call.out, y);
}

void Translator::reduce(Scalar op, const Array& x, const Dims& axes, const Array& out) {
  static const std::map<Scalar, const char*> names{{Scalar::add, "ReduceSum"},
                                                   {Scalar::mul, "ReduceProd"},
                                                   {Scalar::maximum, "ReduceMax"},
                                                   {Scalar::minimum, "ReduceMin"},
                                                   {Scalar::logaddexp, "ReduceLogSumExp"}};
  graph_.origin = "a reduction";
  Value terms = buffers_.read(x);
  if (op == Scalar::position) {
    const auto axis = static_cast<int>(axes[0]);
    const Value places = graph_.reshape(graph_.range(x.size(axis)),
                                        Dims::filled(x.rank(), 1).with(axis, x.size(axis)));
    terms = choose(graph_, terms, places, graph_.integer(INT64_MAX));
    op = Scalar::minimum;
  }
  terms = graph_.cast(terms, out.dtype() == DType::boolean ? DType::int32 : out.dtype());
  if (axes.empty()) return buffers_.write(out, terms);
  if (op == Scalar::add && x.dtype() == DType::int64) {  // onnxruntime's ReduceSum rounds these
    for (const int64_t axis : axes) {
      const Value sums = graph_.shaped("CumSum", {terms, graph_.integer(axis)}, graph_[terms].shape,
                                       {{"reverse", int64_t{1}}});
      terms = graph_.slice(sums, static_cast<int>(axis), 0, 1);
    }
    return buffers_.write(out, terms);
  }
  const auto reduced = [&](const char* name, Value each) {
    return graph_.shaped(name, {each, graph_.list(axes)}, out.shape());
  };
  Value result = reduced(names.at(op), terms);
  if (is_floating(out.dtype()) && (op == Scalar::maximum || op == Scalar::minimum)) {
    // Runtimes pass over NaN here, but not in a sum.
    const Value nans =
        choose(graph_, graph_.test("IsNaN", {terms}), terms, graph_.real(0, out.dtype()));
    result = graph_.apply("Sub", {result, reduced("ReduceSum", nans)});
  }
  buffers_.write(out, result);
}

void Translator::scan(Scalar op, const Array& x, int axis, const Array& out) {
  if (op != Scalar::add) fail(who, ": a cumulative ", info_of(op).name, " cannot be exported");
  graph_.origin = "cumsum";
  buffers_.write(out,
                 graph_.shaped("CumSum", {buffers_.read(x), graph_.integer(axis)}, out.shape()));
}

// Where all are -inf, Reel's probabilities are 0, and ONNX's NaN.
void Translator::softmax(const Array& x, int axis, bool logarithm, const Array& out) {
  graph_.origin = "softmax";
  const DType type = lane_of(x.dtype());
  const Value scores = graph_.cast(buffers_.read(x), type);
  const Value peak =
      graph_.shaped("ReduceMax", {scores, graph_.list(Integers{axis})}, x.shape().with(axis, 1));
  const Value is_empty = graph_.test("Equal", {peak, graph_.real(-HUGE_VAL, type)});
  const Value y =
      graph_.apply(logarithm ? "LogSoftmax" : "Softmax", {scores}, {{"axis", int64_t{axis}}});
  buffers_.write(out, choose(graph_, is_empty, graph_.real(logarithm ? -HUGE_VAL : 0, type), y));
}

}  // namespace reel::onnx
