#pragma once

#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {

/// Moves to the front the tasks that can run on a guess, before the step's code has shown that they
/// are wanted, and returns their number. They change nothing that lasts, and need none of the
/// `late` inputs. A fault that one finds is held, and raised where that task stood.
size_t give_head_start(Tasks& tasks, const std::vector<Array>& late, const Array& fault_flag);

}  // namespace reel::compiler
