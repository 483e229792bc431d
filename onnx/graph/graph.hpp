// A list of ONNX operators, each after its inputs.
#pragma once

#include <map>
#include <reel/core/array.hpp>
#include <reel/core/error.hpp>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace reel::onnx {

inline constexpr const char* who = "onnx::save";

/// A node's place in its graph, which stands for its first output.
using Value = int;
inline constexpr Value absent = -1;

using Integers = std::vector<int64_t>;
using Attribute =
    std::variant<int64_t, float, std::string, Integers, std::vector<std::string>, DType>;
using Attributes = std::map<std::string, Attribute>;

/// The operators that are not ONNX's.
namespace kind {
inline constexpr const char* input = "input";
inline constexpr const char* weight = "weight";  // an array that the function did not make
inline constexpr const char* number = "number";  // a scalar or a list, which may depend on sizes
inline constexpr const char* output = "output";  // the one that follows its input, of the same node
}  // namespace kind

struct Node {
  std::string op;
  std::vector<Value> inputs;
  Attributes attributes;
  DType type;
  Shape shape;
  Integers integers{};
  double real = 0;
  Array weight{};
  const char* origin = "";  // the operation, for errors
  std::string name{};       // for a runtime's errors
};

/// An array that an operation reads or writes.
struct View {
  std::string_view origin;
  Shape shape;
  bool is_written;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Value> outputs;
  std::vector<View> views;  // of a trace; its inputs come first
  const char* origin = "";  // for the nodes to come

  const Node& operator[](Value value) const { return nodes[value]; }

  Value add(Node node);
  /// Its result has the type of the last input, and the shape to which all broadcast.
  Value apply(const char* op, const std::vector<Value>& inputs, const Attributes& attributes = {});
  Value test(const char* op, const std::vector<Value>& inputs);
  /// Its result has the type of the first input.
  Value shaped(const char* op, const std::vector<Value>& inputs, const Shape& shape,
               const Attributes& attributes = {});

  Value integer(int64_t value, DType type = DType::int64);
  Value real(double value, DType type);
  Value list(Integers values);
  Value list(const Dims& values) { return list(Integers(values.begin(), values.end())); }

  Value cast(Value x, DType type);
  /// Of a list of one number.
  Value scalar_of(Value x, DType type) { return cast(shaped("Squeeze", {x}, {}), type); }
  Value reshape(Value x, const Shape& shape);
  Value expand(Value x, const Shape& shape);
  Value permute(Value x, const Dims& order);
  Value slice(Value x, int axis, int64_t first, int64_t count);
  Value range(int64_t count);
};

}  // namespace reel::onnx
