#pragma once

#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {

/// Drops the work that neither `results` nor lasting state needs. A check or a collective is
/// never dropped.
/// A GPU adds up in an order that depends on all that a program writes, so `keeps_bits` leaves such
/// a program whole.
void drop_dead_work(Tasks& tasks, const std::vector<Array>& results, bool keeps_bits = false);

}  // namespace reel::compiler
