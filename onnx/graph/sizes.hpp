// A size in C++ is a plain number, so a trace cannot tell how it came about. It is found instead
// from its values in several traces, as a formula of sizes that the graph has.
#pragma once

#include <optional>
#include <reel/onnx/graph/graph.hpp>

namespace reel::onnx {

/// A number's value in each trace.
using Series = Integers;

/// Thrown when several formulas fit. One more trace, with that size of a free axis, tells them
/// apart.
struct Undecided {
  size_t axis;
  int64_t size;
};

class Sizes {
 public:
  explicit Sizes(Graph& graph) : graph_(graph) {}

  /// The free axes of the inputs come first, in order.
  void add_axis(const Series& sizes, Value x, int axis, bool is_free);

  /// int64 [1], or `absent` if no formula fits.
  Value find(const Series& numbers);
  /// A scalar of that type, or `absent`. It may be a count, as in a mean, or its root or
  /// reciprocal, as in a scale. Of a known size, that may also have a constant factor and offset.
  Value find_real(const std::vector<double>& reals, DType type);

 private:
  struct Known {
    Series series;
    Value value;
  };

  Value number(int64_t value) { return graph_.list(Integers{value}); }
  Value linear(const Series& numbers);
  Value product(const Series& numbers, int factors);
  Value sum(const Series& numbers);
  Value quotient(const Series& numbers);
  Value power_of(Value size, double power, DType type);

  Graph& graph_;
  std::vector<Known> known_;
  size_t free_ = 0;
};

}  // namespace reel::onnx
