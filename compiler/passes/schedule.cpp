#include <algorithm>
#include <numeric>
#include <reel/compiler/passes/memory_plan.hpp>
#include <reel/compiler/passes/schedule.hpp>
#include <reel/compiler/passes/views.hpp>
#include <unordered_map>

namespace reel::compiler {
namespace {

double multiplications_of(Task& task) {
  const auto count = [](const Array& x, int64_t each) {
    return static_cast<double>(x.numel()) * static_cast<double>(each);
  };
  const auto* joined = task.as<call::MatmulEpilogue>();
  if (const auto* matmul = joined != nullptr ? &joined->matmul : task.as<call::Matmul>())
    return count(matmul->a, matmul->b.size(2)) / (matmul->is_fp8() ? 2 : 1);
  if (const auto* call = task.as<call::Convolution>())
    return count(call->y, call->weight.numel() / call->weight.size(0));
  if (const auto* call = task.as<call::Attention>()) return 2 * count(call->q, call->k.size(2));
  return 0;
}

// Only the order of these matters. Kernels that are neither matmuls nor programs, such as
// recurrences and sorts, are mostly bound by latency.
double work_of(Task& task) {
  const std::vector<Use> uses = task.uses();
  const bool on_gpu = uses[0].array->device().is_cuda();
  double bytes = 0;
  for (const Use& use : uses) bytes += static_cast<double>(distinct_bytes(*use.array));
  if (const double count = multiplications_of(task); count > 0)
    return bytes + count / (!on_gpu ? 3 : (size_of(uses[0].array->dtype()) <= 2 ? 120 : 8));
  return task.as<call::Fused>() != nullptr ? bytes : 8 * bytes;
}

Dataflow::Node node_of(Task& task, const std::function<int(const Array&)>& number_of) {
  Dataflow::Node node{{}, {}, work_of(task)};
  const std::vector<Use> uses = task.uses();
  for (const auto& [array, reads, writes] : uses) {
    node.uses.push_back({number_of(*array), reads, writes});
    const auto place_of = [&](const Array& x) -> size_t {
      return std::ranges::find(uses, &x, &Use::array) - uses.begin();
    };
    const auto is_free = [&](const Array& x) {
      return std::ranges::count(node.overwritten, place_of(x)) == 0;
    };
    if (const Array* under = writes && !reads ? may_overwrite(task, *array, is_free) : nullptr)
      node.overwritten.push_back(place_of(*under));
  }
  return node;
}

// The first of these tasks after `task`.
int next_of(const std::vector<int>& tasks, int task) {
  const auto next = std::ranges::upper_bound(tasks, task);
  return next != tasks.end() ? *next : never;
}

// A collective uses its buffers between its two tasks, and a live task may write any captured one.
void set_deadlines(Dataflow& flow, Tasks& tasks) {
  const auto writes_lasting = [&](const Dataflow::Node::Use& use) {
    return use.writes && !flow.values[use.value].buffer->is_planned();
  };
  std::vector<int> unknown_writers;
  for (int i = 0; i < std::ssize(tasks); ++i) {
    if (tasks[i]->live && std::ranges::any_of(flow.nodes[i].uses, writes_lasting))
      unknown_writers.push_back(i);
  }
  for (int i = 0; i < std::ssize(tasks); ++i) {
    const std::vector<Dataflow::Node::Use>& uses = flow.nodes[i].uses;
    const bool is_collective = tasks[i]->as<call::Collective>() != nullptr;
    const bool repeats = !tasks[i]->live && tasks[i]->as<call::Custom>() == nullptr &&
                         std::ranges::none_of(uses, writes_lasting);
    for (const Dataflow::Node::Use& output : uses) {
      Dataflow::Value& value = flow.values[output.value];
      if (is_collective) value.deadline = -1;
      if (!output.writes) continue;
      if (!repeats) value.deadline = -1;
      for (const auto& [u, reads, writes] : uses) {
        if (!reads || (u == output.value && value.writers[0] < i)) continue;
        const std::vector<int>& writers = flow.values[u].writers;
        const bool is_updated = std::ranges::binary_search(writers, i);
        value.deadline = std::min(
            {value.deadline, is_updated ? -1 : next_of(writers, i), next_of(unknown_writers, i)});
      }
    }
  }
}

}  // namespace

Dataflow::Dataflow(Tasks& tasks, const std::vector<Array>& results) {
  std::unordered_map<const Buffer*, int> numbers;
  const auto number_of = [&](const Array& x) {
    const auto [place, is_new] = numbers.try_emplace(&x.buffer(), values.size());
    if (is_new)
      values.push_back({x.shared_buffer(), x.buffer().is_planned() ? x.buffer().bytes() : 0});
    return place->second;
  };
  const auto note = [](std::vector<int>& list, int task) {
    if (list.empty() || list.back() != task) list.push_back(task);
  };
  for (int i = 0; i < std::ssize(tasks); ++i) {
    for (const auto& [v, reads, writes] : nodes.emplace_back(node_of(*tasks[i], number_of)).uses) {
      note(values[v].users, i);
      if (writes) note(values[v].writers, i);
    }
  }
  set_deadlines(*this, tasks);
  for (const Array& result : results) {
    Value& value = values[number_of(result)];
    note(value.users, static_cast<int>(tasks.size()));
    value.deadline = -1;
  }
  int64_t total = 0;
  for (const Value& value : values) total += value.bytes;
  for (Value& value : values) value.is_small = value.bytes * 64 * std::ssize(values) <= total;
}

class Schedule::Builder {
 public:
  Builder(Schedule& schedule, const Dataflow& flow, const std::vector<int>& drops)
      : schedule_(schedule), flow_(flow), drops_(drops), current_(drops.size()) {
    std::iota(current_.begin(), current_.end(), 0);
    for (const int value : current_) schedule.copies.push_back({value});
  }

  void add_original(int task) {
    now_ = task;
    make_inputs(task, never);
    add_step(task, [&](const Dataflow::Node::Use& use) { return current_[use.value]; });
  }

 private:
  bool should_be_made(int v) const {
    const Dataflow::Value& value = flow_.values[v];
    return current_[v] == v && value.is_gone_at(now_, drops_[v]) && !value.is_small &&
           value.can_be_made_at(now_);
  }

  int new_copy(int value) {
    schedule_.copies.push_back({value});
    return static_cast<int>(schedule_.copies.size()) - 1;
  }

  void make_inputs(int task, int except) {
    for (const auto& [v, reads, writes] : flow_.nodes[task].uses) {
      if (reads && v != except && should_be_made(v)) make(v);
    }
  }

  // A writer's other outputs serve from then on, if they are whole and the originals are gone.
  void make(int v) {
    for (const int writer : flow_.values[v].writers) make_inputs(writer, v);
    current_[v] = new_copy(v);
    for (const int writer : flow_.values[v].writers) {
      std::unordered_map<int, int> outputs{{v, current_[v]}};
      add_step(writer, [&](const Dataflow::Node::Use& use) {
        if (!use.writes) return current_[use.value];
        const auto [place, is_new] = outputs.try_emplace(use.value);
        if (!is_new) return place->second;
        place->second = new_copy(use.value);
        if (flow_.values[use.value].writers.size() == 1 && should_be_made(use.value))
          current_[use.value] = place->second;
        return place->second;
      });
      schedule_.is_repeated[writer] = true;
      schedule_.work += flow_.nodes[writer].work;
    }
  }

  void add_step(int task, const auto& copy_for) {
    const auto index = static_cast<int>(schedule_.steps.size());
    Step& step = schedule_.steps.emplace_back(task);
    for (const Dataflow::Node::Use& use : flow_.nodes[task].uses) {
      const int number = step.copies.emplace_back(copy_for(use));
      Copy& copy = schedule_.copies[number];
      copy.first = std::min(copy.first, use.reads && copy.first == never ? 0 : index);
      copy.last = index;
    }
  }

  Schedule& schedule_;
  const Dataflow& flow_;
  const std::vector<int>& drops_;
  std::vector<int> current_;  // each value's copy
  int now_ = 0;
};

Schedule::Schedule(const Dataflow& flow, const std::vector<int>& drops)
    : is_repeated(flow.nodes.size()), bytes(flow.nodes.size()) {
  Builder builder(*this, flow, drops);
  for (int task = 0; task < std::ssize(flow.nodes); ++task) builder.add_original(task);
  measure(flow);
}

void Schedule::measure(const Dataflow& flow) {
  std::vector<int64_t> changes(steps.size() + 2);
  for (auto& [v, first, last] : copies) {
    if (flow.values[v].users.back() == std::ssize(flow.nodes))
      last = static_cast<int>(steps.size());
    changes[std::min(first, last)] += flow.values[v].bytes;
    changes[last + 1] -= flow.values[v].bytes;
  }
  int64_t live = 0;
  for (int i = 0, task = 0; i < std::ssize(steps); task += steps[i++].task == task ? 1 : 0) {
    int64_t here = live += changes[i];
    for (const size_t use : flow.nodes[steps[i].task].overwritten) {
      const Copy& input = copies[steps[i].copies[use]];
      if (input.last == i) here -= flow.values[input.value].bytes;
    }
    bytes[task] = std::max(bytes[task], here);
    if (here > peak_bytes) std::tie(peak_bytes, peak_task) = std::pair(here, task);
  }
}

double Schedule::excess(int64_t limit) const {
  double total = 0;
  for (const int64_t each : bytes) total += static_cast<double>(std::max<int64_t>(each - limit, 0));
  return total;
}

}  // namespace reel::compiler
