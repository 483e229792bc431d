// Element-wise programs as ONNX operators.
#include <algorithm>
#include <bit>
#include <numbers>
#include <reel/onnx/trace/programs.hpp>

namespace reel::onnx {
namespace {

using enum Scalar;
using Names = std::map<Scalar, const char*>;

const Names same_for_numbers{{neg, "Neg"},
                             {abs, "Abs"},
                             {sign, "Sign"},
                             {floor, "Floor"},
                             {ceil, "Ceil"},
                             {round, "Round"},
                             {exp, "Exp"},
                             {log, "Log"},
                             {sqrt, "Sqrt"},
                             {sin, "Sin"},
                             {cos, "Cos"},
                             {tan, "Tan"},
                             {asin, "Asin"},
                             {acos, "Acos"},
                             {atan, "Atan"},
                             {sinh, "Sinh"},
                             {cosh, "Cosh"},
                             {tanh, "Tanh"},
                             {asinh, "Asinh"},
                             {acosh, "Acosh"},
                             {atanh, "Atanh"},
                             {erf, "Erf"},
                             {add, "Add"},
                             {sub, "Sub"},
                             {mul, "Mul"},
                             {div, "Div"},
                             {pow, "Pow"},
                             {maximum, "Max"},
                             {minimum, "Min"},
                             {sigmoid, "Sigmoid"},
                             {bitwise_not, "BitwiseNot"},
                             {bitwise_and, "BitwiseAnd"},
                             {bitwise_or, "BitwiseOr"},
                             {bitwise_xor, "BitwiseXor"}};
const Names comparisons{{equal, "Equal"}, {less, "Less"}, {less_equal, "LessOrEqual"}};
const Names logic{
    {logical_not, "Not"}, {logical_and, "And"}, {logical_or, "Or"}, {logical_xor, "Xor"}};

// a and b have one lane type.
Value compute(Graph& g, Scalar op, Value a, Value b) {
  const DType type = g[a].type;
  const std::vector<Value> operands =
      info_of(op).arguments == 1 ? std::vector{a} : std::vector{a, b};
  if (logic.contains(op)) return g.apply(logic.at(op), operands);
  if (type == DType::boolean)
    return g.cast(compute(g, op, g.cast(a, DType::int32), g.cast(b, DType::int32)), type);
  if (comparisons.contains(op)) return g.test(comparisons.at(op), operands);
  if (op == cos && type == DType::float64)  // for which older runtimes have only the sine
    return g.apply("Sin", {g.apply("Add", {a, g.real(std::numbers::pi / 2, type)})});
  if (same_for_numbers.contains(op)) return g.apply(same_for_numbers.at(op), operands);

  const auto f = [&](Scalar other, Value x, Value y = absent) { return compute(g, other, x, y); };
  const auto real = [&](double value) { return g.real(value, type); };
  const auto is_zero = [&](Value x) { return f(equal, x, g.integer(0, type)); };
  const auto is_negative = [&](Value x) { return f(less, x, g.integer(0, type)); };
  switch (op) {
    case relu:
      return is_floating(type) ? g.apply("Relu", {a}) : f(maximum, a, g.integer(0, type));
    case trunc:
      return f(mul, f(sign, a), f(floor, f(abs, a)));
    case exp2:
      return f(pow, real(2), a);
    case expm1:  // this form keeps its digits near 0
      return f(mul, f(tanh, f(mul, a, real(0.5))), f(add, f(exp, a), real(1)));
    case log2:
    case log10:
      return f(mul, f(log, a), real(op == log2 ? std::numbers::log2e : std::numbers::log10e));
    case log1p: {
      const Value sum = f(add, a, real(1));
      const Value lost = f(div, f(sub, a, f(sub, sum, real(1))), sum);  // by rounding the sum
      return f(add, f(log, sum), choose(g, f(isnan, lost), real(0), lost));
    }
    case rsqrt:
      return g.apply("Reciprocal", {f(sqrt, a)});
    case erfc: {  // the tail is Laplace's continued fraction
      Value rest = a;
      for (int k = 16; k > 0; --k) rest = f(add, a, f(div, real(k / 2.0), rest));
      const Value bell = f(mul, f(exp, f(neg, f(mul, a, a))), real(std::numbers::inv_sqrtpi));
      return choose(g, f(less, a, real(1.75)), f(sub, real(1), f(erf, a)), f(div, bell, rest));
    }
    case normal_cdf:
      return f(mul, f(add, f(erf, f(div, a, real(std::numbers::sqrt2))), real(1)), real(0.5));
    case silu:
      return f(mul, a, f(sigmoid, a));
    case mul_or_zero:
    case div_or_zero:
      return choose(g, is_zero(a), a, f(op == mul_or_zero ? mul : div, a, b));
    case fmod:
      return g.apply("Mod", {a, b}, {{"fmod", int64_t{1}}});
    case remainder: {
      if (!is_floating(type)) return g.apply("Mod", {a, b});
      const Value rest = f(fmod, a, b);
      return choose(g, is_negative(f(mul, f(sign, rest), b)), f(add, rest, b), rest);
    }
    case floor_divide: {
      const Value quotient = f(div, f(sub, a, f(remainder, a, b)), b);
      return is_floating(type) ? f(round, quotient) : quotient;
    }
    case hypot:
      return f(sqrt, f(add, f(mul, a, a), f(mul, b, b)));
    case logaddexp: {
      const Value gap = choose(g, f(equal, a, b), real(0), f(neg, f(abs, f(sub, a, b))));
      return f(add, f(maximum, a, b), f(log1p, f(exp, gap)));
    }
    case isnan:
      return f(not_equal, a, a);
    case not_equal:
      return g.apply("Not", {f(equal, a, b)});
    default:
      fail(who, ": ", info_of(op).name, " cannot be exported");
  }
}

Value constant_of(Graph& graph, uint64_t bits, DType lane) {
  const auto low = static_cast<uint32_t>(bits);
  if (lane == DType::float32) return graph.real(std::bit_cast<float>(low), lane);
  if (lane == DType::float64) return graph.real(std::bit_cast<double>(bits), lane);
  return graph.integer(size_of(lane) == 8 ? static_cast<int64_t>(bits) : static_cast<int32_t>(low),
                       lane);
}

}  // namespace

// onnxruntime has no `Where` for booleans.
Value choose(Graph& graph, Value condition, Value a, Value b) {
  if (graph[a].type != DType::boolean) return graph.apply("Where", {condition, a, b});
  const Value otherwise = graph.apply("And", {graph.apply("Not", {condition}), b});
  return graph.apply("Or", {graph.apply("And", {condition, a}), otherwise});
}

void translate_program(const call::Map& call, Graph& graph, Buffers& buffers) {
  const Program& program = call.program;
  const Shape& shape = call.outputs[0].shape();
  std::vector<Value> values;
  const auto value_of = [&](const Program::Step& step) {
    const DType lane = lane_of(step.type);
    switch (step.op) {
      case load:
        return graph.cast(buffers.read_distinct(call.inputs[step.a]), lane);
      case constant:
        return constant_of(graph, program.constants[step.a], lane);
      case position:
        return graph.reshape(graph.range(shape.product()), shape);
      case cast:
        return graph.cast(graph.cast(values[step.a], step.type), lane);
      case where:
        return choose(graph, values[step.c], values[step.a], values[step.b]);
      default:
        return compute(graph, step.op, values[step.a], values[step.b]);
    }
  };
  for (int i = 0; i < program.step_count; ++i) values.push_back(value_of(program.steps[i]));
  for (int k = 0; k < program.output_count; ++k)
    buffers.write(call.outputs[k], values[program.results[k]]);
}

}  // namespace reel::onnx
