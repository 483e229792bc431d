#include <reel/compiler/passes/early_gathers.hpp>
#include <reel/compiler/passes/footprint.hpp>

namespace reel::compiler {

void begin_gathers_early(Tasks& tasks, const Array& fault_flag) {
  for (size_t i = 0; i < tasks.size(); ++i) {
    const auto* call = tasks[i]->as<call::Collective>();
    if (call == nullptr || call->finishes || tasks[i]->live ||
        call->progress->exchange.kind != Exchange::Kind::all_gather)
      continue;
    const Footprint own(*tasks[i], fault_flag.buffer());
    const auto is_in_the_way = [&](Task& task) {
      return task.live || own.conflicts_with({task, fault_flag.buffer()});
    };
    for (size_t at = i; at > 0 && !is_in_the_way(*tasks[at - 1]); --at)
      std::swap(tasks[at], tasks[at - 1]);
  }
}

}  // namespace reel::compiler
