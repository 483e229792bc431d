// Where a tensor shrinks to one position its views are simpler, so its trace cannot be merged with
// the others. What can still be compared is what does not depend on the layout.
#pragma once

#include <reel/onnx/graph/merge.hpp>

namespace reel::onnx {

/// Whether some view of `trace` has shrunk, but it has the operations of the `usual` traces, and
/// its sizes and real numbers keep to their formulas. max(size - 1, 1) does not, at a size of 1.
bool is_shrunk_case(const Graph& trace, const std::vector<Graph>& usual,
                    const std::vector<FreeAxis>& axes);

}  // namespace reel::onnx
