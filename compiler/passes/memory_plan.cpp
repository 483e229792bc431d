#include <algorithm>
#include <deque>
#include <map>
#include <reel/compiler/passes/footprint.hpp>
#include <reel/compiler/passes/memory_plan.hpp>
#include <reel/compiler/passes/views.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <unordered_map>

namespace reel::compiler {
namespace {

// Bytes that one buffer has, or several in turn, each written over the last.
struct Span {
  int64_t bytes, first, last;  // the tasks for which it is needed
  int64_t offset = 0;
};

bool lie_alike(const Array& a, const Array& b) {
  return (fills_buffer(a) && fills_buffer(b)) ||
         (a.offset() == b.offset() && a.strides() == b.strides() && is_one_to_one(a) &&
          a.buffer().bytes() == b.buffer().bytes());
}

// The largest first, each as low as it fits. Returns the bytes used.
int64_t pack(const std::vector<Span*>& spans, int64_t slack) {
  std::vector<const Span*> placed;  // by offset
  int64_t top = 0;
  for (Span* span : spans) {
    span->offset = 0;
    for (const Span* other : placed) {
      if (other->first > span->last + slack || span->first > other->last + slack) continue;
      if (span->offset + span->bytes <= other->offset) break;
      span->offset = std::max(span->offset, other->offset + other->bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, span->offset, {}, &Span::offset), span);
    top = std::max(top, span->offset + span->bytes);
  }
  return top;
}

// In order of time, each in the place of an earlier one of its size, or else on top.
int64_t queue(std::vector<Span*> spans, int64_t slack, int64_t top) {
  std::ranges::stable_sort(spans, {}, &Span::first);
  std::map<int64_t, std::multimap<int64_t, int64_t>>
      places;  // by size, then by the end of their use
  for (Span* span : spans) {
    auto& taken = places[span->bytes];
    if (!taken.empty() && taken.begin()->first + slack < span->first) {
      span->offset = taken.extract(taken.begin()).mapped();
    } else {
      span->offset = std::exchange(top, top + span->bytes);
    }
    taken.emplace(span->last, span->offset);
  }
  return top;
}

// A task that reuses bytes must wait for their last reader. So that a GPU can overlap its tasks,
// bytes rest for a while first, as long as that costs little.
int64_t lay_out(std::deque<Span>& all, bool overlaps) {
  constexpr size_t most_packed = 4096;  // packing is quadratic
  constexpr int64_t least_packed = 256 << 10;
  std::vector<Span*> large;
  large.reserve(all.size());
  for (Span& span : all) large.push_back(&span);
  std::ranges::stable_sort(large, std::ranges::greater(), &Span::bytes);
  const size_t count = std::min<size_t>(
      most_packed,
      std::ranges::count_if(all, [](const Span& span) { return span.bytes >= least_packed; }));
  const std::vector<Span*> small(large.begin() + static_cast<int64_t>(count), large.end());
  large.resize(count);
  int64_t top = pack(large, 0);
  if (overlaps) {
    const int64_t allowed = top + (int64_t{32} << 20);
    for (const int64_t slack : {12, 4, 0}) {
      top = pack(large, slack);
      if (top <= allowed) break;
    }
  }
  return queue(small, overlaps ? 32 : 0, top);
}

// Who last wrote each range of addresses, and who has read it since.
class History {
 public:
  void touch(const Buffer& buffer, bool writes, size_t task, std::vector<size_t>& after) {
    const auto begin = split(buffer.data());
    const auto end = split(buffer.data() + std::max<int64_t>(buffer.bytes(), 1));
    for (auto range = begin; range != end; ++range) {
      Users& users = range->second;
      if (users.writer) after.push_back(*users.writer);
      if (writes) after.insert(after.end(), users.readers.begin(), users.readers.end());
      users.readers.push_back(task);
    }
    if (!writes) return;
    begin->second = {task};
    ranges_.erase(std::next(begin), end);
  }

 private:
  struct Users {
    std::optional<size_t> writer;
    std::vector<size_t> readers;
  };
  using Ranges = std::map<const std::byte*, Users>;  // each reaches up to the next

  Ranges::iterator split(const std::byte* at) {
    return ranges_.try_emplace(at, std::prev(ranges_.upper_bound(at))->second).first;
  }

  Ranges ranges_{{nullptr, {}}};
};

}  // namespace

const Array* may_overwrite(Task& task, const Array& output,
                           const std::function<bool(const Array&)>& ends_here) {
  std::vector<const Array*> candidates;
  if (const auto* fused = task.as<call::Fused>()) {
    for (const Array& input : fused->inputs) candidates.push_back(&input);
  } else if (const auto* gradient = task.as<call::CrossEntropyGradient>()) {
    candidates = {&gradient->forward.logits};
  } else if (const auto* product = task.as<call::Matmul>();
             product != nullptr && product->addend.defined()) {
    candidates = {&product->addend};
  }
  const std::vector<Use> uses = task.uses();
  for (const Array* input : candidates) {
    const auto same_buffer = [&](const Use& use) {
      return &use.array->buffer() == &input->buffer();
    };
    if (input->shape() == output.shape() && input->bytes() == output.bytes() &&
        input->buffer().is_planned() && lie_alike(*input, output) &&
        std::ranges::count_if(uses, same_buffer) == 1 && ends_here(*input)) {
      return input;
    }
  }
  return nullptr;
}

MemoryPlan::MemoryPlan(Tasks& tasks, const std::vector<Array>& arguments,
                       const std::vector<Array>& results, Device device) {
  std::unordered_map<const Buffer*, int64_t> last_use;
  for (int64_t i = 0; i < std::ssize(tasks); ++i) {
    for (const Use& use : tasks[i]->uses()) last_use[&use.array->buffer()] = i;
  }
  for (const Array& result : results) last_use[&result.buffer()] = std::ssize(tasks);

  std::deque<Span> spans;
  std::unordered_map<const Buffer*, Span*> span_of;
  const auto is_new = [&](const Array& x) {
    return x.buffer().is_planned() && !span_of.contains(&x.buffer());
  };
  const auto add = [&](const Array& x, int64_t first, const Array* under) {
    if (!is_new(x)) return;
    Span* span = under != nullptr
                     ? span_of[&under->buffer()]
                     : &spans.emplace_back(round_up(x.buffer().bytes(), 256), first, first);
    span->last = std::max(span->last, last_use[&x.buffer()]);
    span_of[&x.buffer()] = span;
    offsets.emplace_back(x.shared_buffer(), 0);
  };
  for (const Array& argument : arguments) add(argument, -1, nullptr);
  for (int64_t i = 0; i < std::ssize(tasks); ++i) {
    std::vector<const Buffer*> overwritten;
    const auto ends_here = [&](const Array& x) {
      return !is_new(x) && span_of[&x.buffer()]->last == i &&
             std::ranges::count(overwritten, &x.buffer()) == 0;
    };
    for (const Use& use : tasks[i]->uses()) {
      const Array* under = is_new(*use.array) && !use.reads
                               ? may_overwrite(*tasks[i], *use.array, ends_here)
                               : nullptr;
      if (under != nullptr) overwritten.push_back(&under->buffer());
      add(*use.array, i, under);
    }
  }
  for (const Array& result : results) add(result, std::ssize(tasks), nullptr);
  bytes = lay_out(spans, device.is_cuda());
  for (auto& [buffer, offset] : offsets) offset = span_of[buffer.get()]->offset;
}

std::vector<std::vector<size_t>> order_of(Tasks& tasks, const Array& fault_flag) {
  History history;
  std::vector<std::vector<size_t>> order(tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    std::vector<size_t>& after = order[i];
    const Footprint print(*tasks[i], fault_flag.buffer());
    for (const Buffer* buffer : print.reads) history.touch(*buffer, false, i, after);
    for (const Buffer* buffer : print.writes) history.touch(*buffer, true, i, after);
    std::erase(after, i);
    std::ranges::sort(after);
    after.erase(std::ranges::unique(after).begin(), after.end());
  }
  return order;
}

}  // namespace reel::compiler
