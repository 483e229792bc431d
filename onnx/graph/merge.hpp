#pragma once

#include <reel/onnx/graph/graph.hpp>

namespace reel::onnx {

struct FreeAxis {
  std::string name;
  Value input;  // its number
  int axis;
  int64_t least = 1, most = INT64_MAX;  // other sizes are an error when the graph runs
};

/// The one graph of which these are cases. Its inputs come first, and a size that varies is -1. It
/// may throw `Undecided`.
Graph merged(const std::vector<Graph>& traces, const std::vector<FreeAxis>& axes);

/// Whether they differ in nothing but numbers and sizes.
bool are_alike(const Graph& a, const Graph& b);

}  // namespace reel::onnx
