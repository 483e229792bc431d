#include <algorithm>
#include <reel/compiler/passes/dead_work.hpp>
#include <reel/compiler/passes/programs.hpp>
#include <unordered_set>

namespace reel::compiler {
namespace {

bool is_never_dead(Task& task) {
  return task.reports_faults() || task.as<call::Collective>() != nullptr;
}

}  // namespace

void drop_dead_work(Tasks& tasks, const std::vector<Array>& results, bool keeps_bits) {
  std::unordered_set<const Buffer*> needed;
  for (const Array& result : results) needed.insert(&result.buffer());
  const auto wanted = [&](const Array& x) {
    return !x.buffer().is_planned() || needed.contains(&x.buffer());
  };
  for (size_t i = tasks.size(); i-- > 0;) {
    std::unique_ptr<Task>& task = tasks[i];
    const auto is_result = [&](const Use& use) { return use.writes && wanted(*use.array); };
    if (!task || (!is_never_dead(*task) && std::ranges::none_of(task->uses(), is_result))) {
      task.reset();
      continue;
    }
    if (auto* fused = task->as<call::Fused>();
        fused != nullptr && !(keeps_bits && fused->has_rows()))
      *fused = pruned(*fused, wanted);
    for (const Use& use : task->uses()) {
      if (use.reads) needed.insert(&use.array->buffer());
    }
  }
  std::erase(tasks, nullptr);
}

}  // namespace reel::compiler
