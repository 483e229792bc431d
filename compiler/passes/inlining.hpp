#pragma once

#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {

/// Has programs compute a value where they read it, so that it is never stored, wherever that takes
/// less time and no more memory. That covers broadcasts, slices, transposes, the parts of a `cat`,
/// and what a backward pass can find again from other saved values.
void inline_values(Tasks& tasks, const std::vector<Array>& results);

}  // namespace reel::compiler
