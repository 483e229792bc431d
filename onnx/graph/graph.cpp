#include <algorithm>
#include <reel/onnx/graph/graph.hpp>

namespace reel::onnx {

Value Graph::add(Node node) {
  node.origin = origin;
  nodes.push_back(std::move(node));
  return static_cast<Value>(nodes.size()) - 1;
}

Value Graph::apply(const char* op, const std::vector<Value>& inputs, const Attributes& attributes) {
  Shape shape;
  for (const Value input : inputs) shape = broadcast(who, shape, nodes[input].shape);
  return add({op, inputs, attributes, nodes[inputs.back()].type, shape});
}

Value Graph::test(const char* op, const std::vector<Value>& inputs) {
  const Value result = apply(op, inputs);
  nodes[result].type = DType::boolean;
  return result;
}

Value Graph::shaped(const char* op, const std::vector<Value>& inputs, const Shape& shape,
                    const Attributes& attributes) {
  return add({op, inputs, attributes, nodes[inputs[0]].type, shape});
}

Value Graph::integer(int64_t value, DType type) {
  if (is_floating(type)) return real(static_cast<double>(value), type);
  return add({.op = kind::number, .type = type, .integers = {value}});
}

Value Graph::real(double value, DType type) {
  return add({.op = kind::number, .type = type, .real = value});
}

Value Graph::list(Integers values) {
  const Shape shape{std::ssize(values)};
  return add(
      {.op = kind::number, .type = DType::int64, .shape = shape, .integers = std::move(values)});
}

Value Graph::cast(Value x, DType type) {
  return nodes[x].type == type ? x : add({"Cast", {x}, {{"to", type}}, type, nodes[x].shape});
}

Value Graph::reshape(Value x, const Shape& shape) {
  return shaped("Reshape", {x, list(shape)}, shape, {{"allowzero", int64_t{1}}});
}

Value Graph::expand(Value x, const Shape& shape) {
  return shaped("Expand", {x, list(shape)}, shape);
}

Value Graph::permute(Value x, const Dims& order) {
  if (std::ranges::is_sorted(order)) return x;
  Shape shape;
  for (const int64_t axis : order) shape.push_back(nodes[x].shape[static_cast<int>(axis)]);
  return shaped("Transpose", {x}, shape, {{"perm", Integers(order.begin(), order.end())}});
}

Value Graph::slice(Value x, int axis, int64_t first, int64_t count) {
  const Shape shape = nodes[x].shape.with(axis, count);
  return shaped("Slice",
                {x, list(Integers{first}), list(Integers{first + count}), list(Integers{axis})},
                shape);
}

Value Graph::range(int64_t count) {
  return shaped("Range", {integer(0), integer(count), integer(1)}, {count});
}

}  // namespace reel::onnx
