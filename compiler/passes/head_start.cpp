#include <algorithm>
#include <reel/compiler/passes/head_start.hpp>
#include <reel/compiler/passes/programs.hpp>
#include <unordered_set>

namespace reel::compiler {
namespace {

// What the tasks that are passed over use must be kept for longer.
constexpr int64_t most_kept_bytes = 16 << 20;

class Remainder {
 public:
  explicit Remainder(const std::vector<Array>& late) {
    for (const Array& x : late) written_.insert(&x.buffer());
  }

  // Borrowed memory may be gone, if the guess is wrong.
  bool may_be_passed_by(Task& task) const {
    if (task.stands_alone() || task.as<call::RaiseFault>() != nullptr ||
        kept_bytes_ > most_kept_bytes)
      return false;
    return std::ranges::all_of(task.uses(), [&](const Use& use) {
      const Buffer* buffer = &use.array->buffer();
      return !written_.contains(buffer) &&
             (use.writes ? buffer->is_planned() && !used_.contains(buffer)
                         : buffer->is_planned() || buffer->owned());
    });
  }

  void add(std::unique_ptr<Task> task) {
    for (const Use& use : task->uses()) {
      const Buffer& buffer = use.array->buffer();
      if (used_.insert(&buffer).second && buffer.is_planned()) kept_bytes_ += buffer.bytes();
      if (use.writes) written_.insert(&buffer);
    }
    // Which captured tensor it writes is not known yet.
    if (task->live && std::ranges::any_of(task->uses(), [](const Use& use) {
          return use.writes && !use.array->buffer().is_planned();
        }))
      kept_bytes_ = most_kept_bytes + 1;
    tasks.push_back(std::move(task));
  }

  Tasks tasks;

 private:
  std::unordered_set<const Buffer*> used_, written_;
  int64_t kept_bytes_ = 0;
};

}  // namespace

size_t give_head_start(Tasks& tasks, const std::vector<Array>& late, const Array& fault_flag) {
  Tasks early;
  Remainder rest(late);
  for (std::unique_ptr<Task>& task : tasks) {
    if (!rest.may_be_passed_by(*task)) {
      rest.add(std::move(task));
      continue;
    }
    if (task->reports_faults()) {
      task->held_fault = planned_array({sizeof(HeldFault) / 8}, DType::int64, fault_flag.device());
      early.push_back(make_task(filling(task->held_fault, 0), "check"));
      rest.add(make_task(call::RaiseFault{task->held_fault, nullptr}, "check"));
    }
    early.push_back(std::move(task));
  }
  const size_t count = early.size();
  tasks = std::move(early);
  std::ranges::move(rest.tasks, std::back_inserter(tasks));
  return count;
}

}  // namespace reel::compiler
