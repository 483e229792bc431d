#pragma once

#include <reel/core/detail/map_call.hpp>
#include <reel/onnx/trace/buffers.hpp>

namespace reel::onnx {

void translate_program(const call::Map& call, Graph& graph, Buffers& buffers);

/// `condition ? a : b`, for any type.
Value choose(Graph& graph, Value condition, Value a, Value b);

}  // namespace reel::onnx
