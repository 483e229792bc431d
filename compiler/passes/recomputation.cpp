#include <algorithm>
#include <reel/compiler/passes/dead_work.hpp>
#include <reel/compiler/passes/recomputation.hpp>
#include <reel/compiler/passes/schedule.hpp>
#include <tuple>

namespace reel::compiler {
namespace {

// What dropping a value would add to the schedule at hand.
struct Price {
  double work = 0;
  int64_t kept_bytes = 0;   // of values that would have to stay in its place
  std::vector<int> seen{};  // the inputs that are counted
};

struct Drop {
  int value, after;
};
using Drops = std::vector<Drop>;

// Each trial builds a whole schedule. So a long step, such as an unrolled recurrence, tries many
// drops at once, and a price follows only so many inputs back.
constexpr size_t most_inputs = 64;
size_t batch_for(size_t tasks) { return 1 + std::min(tasks * tasks / 1'000'000, tasks / 64); }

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
        const Drops batch = cheapest_drops(is_tried);
        if (batch.empty()) break;
        for (const Drop& drop : batch) is_tried[drop.value] = true;
        const auto is_better = [&](const Schedule& next) {
          return next.excess(limit_) < best_.excess(limit_);
        };
        if (!keep_if(batch, is_better)) continue;
        has_gained = true;
        made_.push_back(batch);
      }
    }
    if (best_.peak_bytes <= limit_) undo_needless_drops();
    return best_;
  }

 private:
  bool keep_if(const Drops& changes, const auto& is_better) {
    std::vector<int> drops = drops_;
    for (const auto& [value, after] : changes) drops[value] = after;
    Schedule next(flow_, drops);
    if (!is_better(next)) return false;
    best_ = std::move(next);
    drops_ = std::move(drops);
    return true;
  }

  // Of the values that rest at the peak. Among equals, those that rest longest.
  Drops cheapest_drops(const std::vector<bool>& is_tried) const {
    std::vector<std::tuple<double, int, int, int>> ranked;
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
      add_price(v, *next, price);
      const auto spared = static_cast<double>(value.bytes - price.kept_bytes);
      if (spared > 0) ranked.emplace_back(price.work / spared, before - *next, v, before);
    }
    std::ranges::sort(ranked);
    Drops drops;
    for (size_t i = 0; i < std::min(ranked.size(), batch_for(flow_.nodes.size())); ++i)
      drops.push_back({std::get<2>(ranked[i]), std::get<3>(ranked[i])});
    return drops;
  }

  void add_price(int v, int now, Price& price) const {
    for (const int writer : flow_.values[v].writers) {
      if (best_.is_repeated[writer]) continue;
      price.work += flow_.nodes[writer].work;
      for (const auto& [u, reads, writes] : flow_.nodes[writer].uses) {
        if (price.seen.size() == most_inputs) return;
        const Dataflow::Value& input = flow_.values[u];
        if (!reads || u == v || !input.is_gone_at(now, drops_[u]) ||
            std::ranges::count(price.seen, u) > 0)
          continue;
        price.seen.push_back(u);
        if (!input.is_small && input.can_be_made_at(now)) {
          add_price(u, now, price);
        } else if (input.users.back() < best_.peak_task) {
          price.kept_bytes += input.bytes;
        }
      }
    }
  }

  // The last and dearest drops may have made earlier ones needless.
  void undo_needless_drops() {
    for (; !made_.empty(); made_.pop_back()) {
      for (Drop& drop : made_.back()) drop.after = never;
      keep_if(made_.back(), [&](const Schedule& next) {
        return next.peak_bytes <= limit_ && next.work < best_.work;
      });
    }
  }

  const Dataflow& flow_;
  int64_t limit_;
  std::vector<int> drops_;
  std::vector<Drops> made_;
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
