#pragma once

#include <reel/onnx/graph/graph.hpp>
#include <reel/onnx/onnx.hpp>

namespace reel::onnx {

/// The options name every input and output.
void write_model(const std::string& path, const Graph& graph, const Options& options);

}  // namespace reel::onnx
