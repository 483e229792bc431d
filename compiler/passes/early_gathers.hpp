#pragma once

#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {

/// Begins each all-gather as soon as the collective before it has had its turn. So a sharded weight
/// arrives while the one before it is being used.
void begin_gathers_early(Tasks& tasks, const Array& fault_flag);

}  // namespace reel::compiler
