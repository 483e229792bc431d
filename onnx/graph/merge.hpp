#pragma once

#include <reel/onnx/graph/graph.hpp>

namespace reel::onnx {

struct FreeAxis {
  std::string name;
  Value input;  // its number
  int axis;
};

/// The one graph of which these are cases. Its inputs come first, and a size that varies is -1. It
/// may throw `Undecided`.
Graph merged(const std::vector<Graph>& traces, const std::vector<FreeAxis>& axes);

}  // namespace reel::onnx
