#include <algorithm>
#include <reel/compiler/passes/dead_work.hpp>
#include <reel/compiler/passes/epilogues.hpp>
#include <reel/compiler/passes/footprint.hpp>
#include <reel/compiler/passes/fusion.hpp>
#include <reel/compiler/passes/inlining.hpp>
#include <reel/compiler/passes/joining.hpp>
#include <reel/compiler/passes/programs.hpp>
#include <reel/compiler/passes/views.hpp>
#include <unordered_map>

namespace reel::compiler {
namespace {

// Tasks further apart are not joined, which keeps the work linear.
constexpr size_t reach = 256;
// Tasks that only share an input gain less, and must be nearer.
constexpr size_t sibling_reach = 24;

bool has(const std::vector<const Buffer*>& buffers, const Buffer* buffer) {
  return std::ranges::binary_search(buffers, buffer);
}

std::string joined_name(const std::string& first, const std::string& second) {
  return first.ends_with(second) ? first
                                 : (second.starts_with(first) ? second : first + " + " + second);
}

void write_as_programs(Tasks& tasks, Device device) {
  for (std::unique_ptr<Task>& task : tasks) {
    std::optional<call::Fused> program;
    if (const auto* random = task->as<call::Random>()) program = as_program(*random);
    if (const auto* reduce = task->as<call::Reduce>()) program = as_program(*reduce);
    if (program && accepts(device, *program)) task = make_task(*program, task->name);
  }
}

// A gather has a quicker kernel of its own, unless a program is all that reads it.
void write_gathers_as_programs(Tasks& tasks) {
  std::unordered_map<const Buffer*, bool> feeds_programs;
  for (const std::unique_ptr<Task>& task : tasks) {
    for (const Use& use : task->uses()) {
      if (use.reads)
        feeds_programs.try_emplace(&use.array->buffer(), true).first->second &=
            task->as<call::Fused>() != nullptr;
    }
  }
  for (std::unique_ptr<Task>& task : std::exchange(tasks, {})) {
    const auto* gather = task->as<call::Gather>();
    if (const auto program = gather != nullptr && feeds_programs[&gather->out.buffer()]
                                 ? as_program(*gather)
                                 : std::nullopt) {
      tasks.push_back(make_task(check_of(*gather), "check"));
      task = make_task(*program, task->name);
    }
    tasks.push_back(std::move(task));
  }
}

// Whether both read the same elements, and enough of them to matter.
bool are_siblings(const call::Fused& a, const call::Fused& b) {
  return a.first().numel() == b.first().numel() &&
         std::ranges::any_of(a.inputs, [&](const Array& x) {
           return distinct_bytes(x) >= x.numel() &&
                  std::ranges::any_of(b.inputs, [&](const Array& y) {
                    const std::optional<Array> view =
                        &x.buffer() == &y.buffer() ? y.try_view(x.shape()) : std::nullopt;
                    return view && same_view(x, *view);
                  });
         });
}

// Joins each program to the tasks that make its inputs, or that share them. One of the two moves to
// the other's place, which it may if no task between them is in its way.
class Joiner {
 public:
  Joiner(Tasks& tasks, const std::vector<Array>& results, const Array& fault_flag)
      : tasks_(tasks), prints_(tasks.size()), fault_flag_(fault_flag) {
    for (const Array& result : results) ++readers_[&result.buffer()];
    for (size_t i = 0; i < tasks.size(); ++i) enter(i);
  }

  void join_siblings() {
    takes_siblings_ = true;
    join_programs();
  }

  void join_programs() {
    for_each_pair([&](size_t first, size_t second) -> std::unique_ptr<Task> {
      const auto* before = tasks_[first]->as<call::Fused>();
      if (before == nullptr) return nullptr;
      const auto wanted = [&](const Array& x) {
        return is_read_elsewhere(x, first, second) || has(prints_[second].writes, &x.buffer());
      };
      // An update of state would keep what others need out of the head start.
      if (has(prints_[second].reads, &fault_flag_.buffer()) &&
          !has(prints_[first].reads, &fault_flag_.buffer()) &&
          std::ranges::any_of(before->outputs, wanted))
        return nullptr;
      const std::optional<call::Fused> both =
          joined(*before, *tasks_[second]->as<call::Fused>(), wanted);
      if (!both || !accepts(fault_flag_.device(), *both)) return nullptr;
      return make_task(*both, joined_name(tasks_[first]->name, tasks_[second]->name));
    });
  }

  void join_epilogues() {
    for_each_pair([&](size_t first, size_t second) -> std::unique_ptr<Task> {
      const call::Fused& after = *tasks_[second]->as<call::Fused>();
      const std::string& name = tasks_[first]->name;
      if (const auto* matmul = tasks_[first]->as<call::Matmul>()) {
        if (matmul->is_fp8()) return nullptr;
        const Device device = fault_flag_.device();
        const std::string both = joined_name(name, tasks_[second]->name);
        const bool is_wanted = is_read_elsewhere(matmul->out, first, second);
        if (const auto simple = is_wanted ? std::nullopt : with_epilogue(*matmul, after);
            simple && accepts(device, *simple))
          return make_task(*simple, both);
        if (table(device).entry<call::MatmulEpilogue>().run == nullptr) return nullptr;
        if (const auto general = with_program(*matmul, after, is_wanted);
            general && accepts(device, *general))
          return make_task(*general, both);
      } else if (const auto* attention = tasks_[first]->as<call::Attention>()) {
        const std::optional<call::Attention> both = with_destination(*attention, after);
        if (both && !is_read_elsewhere(after.inputs[0], first, second))
          return make_task(*both, name);
      }
      return nullptr;
    });
  }

 private:
  using Join = std::function<std::unique_ptr<Task>(size_t first, size_t second)>;

  void for_each_pair(const Join& join) {
    for (size_t i = 0; i < tasks_.size(); ++i) {
      for (std::optional<size_t> at = i;
           at && tasks_[*at] && tasks_[*at]->as<call::Fused>() != nullptr;)
        at = join_to_a_source(*at, join);
    }
  }

  // Returns the place of the joined task.
  std::optional<size_t> join_to_a_source(size_t second, const Join& join) {
    bool may_rise = true;
    for (size_t first = second; first-- > second - std::min(second, reach);) {
      if (!tasks_[first]) continue;
      const bool conflicts = are_ordered(first, second);
      const auto* program = tasks_[first]->as<call::Fused>();
      if (conflicts ? prints_[first].feeds(prints_[second])
                    : takes_siblings_ && second - first <= sibling_reach && program != nullptr &&
                          are_siblings(*program, *tasks_[second]->as<call::Fused>())) {
        bool may_sink = true;
        for (size_t between = first + 1; between < second && may_sink; ++between)
          may_sink = !are_ordered(first, between);
        if (std::unique_ptr<Task> both = may_sink || may_rise ? join(first, second) : nullptr) {
          remove(first);
          remove(second);
          const size_t place = may_rise && !may_sink ? first : second;
          tasks_[place] = std::move(both);
          enter(place);
          return place;
        }
      }
      may_rise = may_rise && !conflicts;
    }
    return std::nullopt;
  }

  // Programs that write different parts of a buffer, as for a `cat`, are not.
  bool are_ordered(size_t i, size_t j) {
    if (!prints_[i].conflicts_with(prints_[j])) return false;
    if (prints_[i].feeds(prints_[j]) || prints_[j].feeds(prints_[i])) return true;
    const auto* a = tasks_[i]->as<call::Fused>();
    const auto* b = tasks_[j]->as<call::Fused>();
    if (a == nullptr || b == nullptr || !a->sums.empty() || !b->sums.empty()) return true;
    return std::ranges::any_of(a->outputs, [&](const Array& x) {
      return std::ranges::any_of(b->outputs, [&](const Array& y) { return may_overlap(x, y); });
    });
  }

  bool is_read_elsewhere(const Array& x, size_t first, size_t second) {
    const Buffer* buffer = &x.buffer();
    const int own =
        (has(prints_[first].reads, buffer) ? 1 : 0) + (has(prints_[second].reads, buffer) ? 1 : 0);
    return !buffer->is_planned() || readers_[buffer] > own;
  }

  void enter(size_t i) {
    prints_[i] = Footprint(*tasks_[i], fault_flag_.buffer());
    for (const Buffer* buffer : prints_[i].reads) ++readers_[buffer];
  }

  void remove(size_t i) {
    for (const Buffer* buffer : prints_[i].reads) --readers_[buffer];
    prints_[i] = {};
    tasks_[i].reset();
  }

  Tasks& tasks_;
  std::vector<Footprint> prints_;
  const Array& fault_flag_;
  std::unordered_map<const Buffer*, int> readers_;
  bool takes_siblings_ = false;
};

}  // namespace

void fuse(Tasks& tasks, const std::vector<Array>& results, const Array& fault_flag) {
  write_as_programs(tasks, fault_flag.device());
  write_gathers_as_programs(tasks);
  const auto join = [&](void (Joiner::*pass)()) {
    (Joiner(tasks, results, fault_flag).*pass)();
    drop_dead_work(tasks, results);
  };
  // Each opens chances for the other.
  for (const auto pass : {&Joiner::join_programs, &Joiner::join_siblings}) {
    join(pass);
    inline_values(tasks, results);
  }
  join(&Joiner::join_siblings);
  join(&Joiner::join_epilogues);
}

}  // namespace reel::compiler
