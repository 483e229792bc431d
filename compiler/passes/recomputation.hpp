#pragma once

#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {

/// Drops values for a while and computes them again, the cheapest for their size first, until the
/// planned buffers that are needed at one time take at most `limit` bytes, or nothing more helps.
/// Returns what they then take. No bit of any result changes.
int64_t recompute_to_fit(Tasks& tasks, const std::vector<Array>& results, int64_t limit);

}  // namespace reel::compiler
