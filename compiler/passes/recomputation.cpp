#include <algorithm>
#include <reel/compiler/passes/dead_work.hpp>
#include <reel/compiler/passes/recomputation.hpp>
#include <reel/compiler/passes/schedule.hpp>
#include <set>

namespace reel::compiler {
namespace {

// What dropping a value would add to the schedule at hand.
struct Price {
  double work = 0;
  int64_t kept_bytes = 0;  // of values that would have to stay in its place
};

class Search {
 public:
  Search(const Dataflow& flow, int64_t limit)
      : flow_(flow), limit_(limit), drops_(flow.values.size(), never), best_(flow, drops_) {}

  // A drop that is of no use now may be of use after others.
  const Schedule& run() {
    for (bool has_gained = true; has_gained;) {
      has_gained = false;
      std::vector<bool> is_tried(drops_.size());
      while (best_.peak_bytes > limit_) {
        const auto [value, after] = cheapest_drop(is_tried);
        if (value == never) break;
        is_tried[value] = true;
        has_gained |= keep_if(value, after, [&](const Schedule& next) {
          return next.excess(limit_) < best_.excess(limit_);
        });
      }
    }
    if (best_.peak_bytes <= limit_) undo_needless_drops();
    return best_;
  }

 private:
  bool keep_if(int value, int after, const auto& is_better) {
    std::swap(drops_[value], after);
    Schedule next(flow_, drops_);
    const bool keeps = is_better(next);
    keeps ? void(best_ = std::move(next)) : void(drops_[value] = after);
    if (keeps && drops_[value] != never) order_.push_back(value);
    return keeps;
  }

  // Of the values that rest at the peak. Among equals, the one that rests longest.
  std::pair<int, int> cheapest_drop(const std::vector<bool>& is_tried) const {
    std::pair choice{never, never};
    std::pair<double, int> least{INFINITY, 0};
    for (int v = 0; v < std::ssize(drops_); ++v) {
      const Dataflow::Value& value = flow_.values[v];
      if (is_tried[v] || drops_[v] != never || value.is_small) continue;
      const auto next = std::ranges::upper_bound(value.users, best_.peak_task);
      if (next == value.users.begin() || next == value.users.end()) continue;
      const int before = *std::prev(next);
      if (before == best_.peak_task || !value.can_be_made_at(before + 1) ||
          !value.can_be_made_at(*next))
        continue;
      Price price;
      std::set<int> seen;
      add_price(v, *next, price, seen);
      const auto spared = static_cast<double>(value.bytes - price.kept_bytes);
      const std::pair rank{price.work / spared, before - *next};
      if (spared <= 0 || rank >= least) continue;
      least = rank;
      choice = {v, before};
    }
    return choice;
  }

  void add_price(int v, int now, Price& price, std::set<int>& seen) const {
    for (const int writer : flow_.values[v].writers) {
      if (best_.is_repeated[writer]) continue;
      price.work += flow_.nodes[writer].work;
      for (const auto& [u, reads, writes] : flow_.nodes[writer].uses) {
        const Dataflow::Value& input = flow_.values[u];
        if (!reads || u == v || !input.is_gone_at(now, drops_[u]) || !seen.insert(u).second)
          continue;
        if (!input.is_small && input.can_be_made_at(now)) {
          add_price(u, now, price, seen);
        } else if (input.users.back() < best_.peak_task) {
          price.kept_bytes += input.bytes;
        }
      }
    }
  }

  // The last and dearest drops may have made earlier ones needless.
  void undo_needless_drops() {
    const std::vector<int> made(order_.rbegin(), order_.rend());
    for (const int value : made) {
      keep_if(value, never, [&](const Schedule& next) {
        return next.peak_bytes <= limit_ && next.work < best_.work;
      });
    }
  }

  const Dataflow& flow_;
  int64_t limit_;
  std::vector<int> drops_, order_;
  Schedule best_;
};

Tasks rewritten(Tasks& tasks, const Dataflow& flow, const Schedule& schedule) {
  std::vector<std::shared_ptr<Buffer>> buffers;
  buffers.reserve(schedule.copies.size());
  for (const Schedule::Copy& copy : schedule.copies) {
    const std::shared_ptr<Buffer>& own = flow.values[copy.value].buffer;
    buffers.push_back(
        buffers.size() < flow.values.size()
            ? own
            : std::make_shared<Buffer>(own->device(), own->bytes(), Buffer::Planned()));
  }
  Tasks result;
  std::vector<Task*> originals(tasks.size());
  for (const auto& [index, copies] : schedule.steps) {
    if (tasks[index]) originals[index] = tasks[index].get();
    const Task& original = *originals[index];
    result.push_back(tasks[index] ? std::move(tasks[index])
                                  : original.clone("recomputed " + original.name));
    auto copy = copies.begin();
    for (const Use& use : result.back()->uses())
      *use.array = use.array->in_buffer(buffers[*copy++], use.array->dtype());
  }
  return result;
}

}  // namespace

int64_t recompute_to_fit(Tasks& tasks, const std::vector<Array>& results, int64_t limit) {
  const Dataflow flow(tasks, results);
  Search search(flow, limit);
  const Schedule& schedule = search.run();
  tasks = rewritten(tasks, flow, schedule);
  drop_dead_work(tasks, results, true);
  return schedule.peak_bytes;
}

}  // namespace reel::compiler
