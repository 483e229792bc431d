#pragma once

#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {

/// Where each planned buffer of a step lies in one block. Buffers that are never needed at the same
/// time share their bytes.
struct MemoryPlan {
  MemoryPlan() = default;
  /// `arguments` are filled before the first task, and `results` are read after the last.
  MemoryPlan(Tasks& tasks, const std::vector<Array>& arguments, const std::vector<Array>& results,
             Device device);

  std::vector<std::pair<std::shared_ptr<Buffer>, int64_t>> offsets;
  int64_t bytes = 0;
};

/// An input that an output may be written over, or null: each of its elements is read only for the
/// output's element in the same place.
const Array* may_overwrite(Task& task, const Array& output,
                           const std::function<bool(const Array&)>& ends_here);

/// For each task, the earlier ones that it must follow, once the buffers are in place.
std::vector<std::vector<size_t>> order_of(Tasks& tasks, const Array& fault_flag);

}  // namespace reel::compiler
