// Work that need be done only once.
#pragma once

#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {

/// Drops each task that does what an earlier one has done, unless keeping that one's result would
/// cost memory, as it would under `checkpoint`.
void drop_repeats(Tasks& tasks, const std::vector<Array>& results);

inline constexpr int64_t most_folded_bytes = 8 << 20;  // in all, since each trace keeps its own

/// Runs the tasks that depend on nothing now, if their results are small, and drops them.
void fold_constants(Tasks& tasks, Device device);

}  // namespace reel::compiler
