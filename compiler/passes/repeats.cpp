#include <algorithm>
#include <reel/compiler/passes/repeats.hpp>
#include <unordered_map>
#include <unordered_set>

namespace reel::compiler {
namespace {

constexpr size_t nearby = 8;  // tasks

struct Value {
  size_t writers = 0, last_use = 0;
  int64_t version = 0;
  bool is_table = false;  // it comes from no floating or random tensor, as positions and masks do
};
using Values = std::unordered_map<const Buffer*, Value>;

Values values_of(Tasks& tasks) {
  Values values;
  for (size_t i = 0; i < tasks.size(); ++i) {
    std::unordered_set<const Buffer*> written;
    for (const Use& use : tasks[i]->uses()) {
      Value& value = values[&use.array->buffer()];
      value.last_use = i;
      if (use.writes && written.insert(&use.array->buffer()).second) ++value.writers;
    }
  }
  return values;
}

// Whether all that it does is to make values, which nothing else writes.
bool is_pure(Task& task, Values& values) {
  return !task.live && task.as<call::Collective>() == nullptr &&
         task.as<call::Custom>() == nullptr &&
         std::ranges::all_of(task.uses(), [&](const Use& use) {
           const Buffer& buffer = use.array->buffer();
           return !use.writes ||
                  (!use.reads && buffer.is_planned() && values[&buffer].writers == 1);
         });
}

// Equal for tasks that compute the same. It changes no field.
class Key final : public FieldReader {
 public:
  Key(std::string& bytes, Values& values) : bytes_(bytes), values_(values) {}

  void on_fixed(void* field, size_t bytes) override {
    bytes_.append(static_cast<char*>(field), bytes);
  }
  void on_number(void* field) override { on_fixed(field, 8); }
  void on_array(Array& x, bool /*reads*/, bool writes) override {
    add(x.defined());
    if (!x.defined()) return;
    const Buffer* buffer = &x.buffer();
    if (writes) {
      add(written_.try_emplace(buffer, written_.size()).first->second, buffer->bytes());
    } else {
      add(buffer, values_[buffer].version);
    }
    add(x.offset(), x.dtype(), x.shape(), x.strides());
  }

 private:
  void add(auto... fields) { fixed(fields...); }
  std::shared_ptr<void> next_shared() override { return {}; }

  std::string& bytes_;
  Values& values_;
  std::unordered_map<const Buffer*, size_t> written_;
};

}  // namespace

void drop_repeats(Tasks& tasks, const std::vector<Array>& results) {
  Values values = values_of(tasks);
  for (const Array& result : results) ++values[&result.buffer()].writers;  // it must stay
  std::unordered_map<std::string, Task*> known;
  std::unordered_map<std::shared_ptr<Buffer>, std::shared_ptr<Buffer>> same_as;
  for (size_t i = 0; i < tasks.size(); ++i) {
    Task& task = *tasks[i];
    const std::vector<Use> uses = task.uses();
    bool is_table = !task.live && task.as<call::Random>() == nullptr;
    for (const auto& [x, reads, writes] : uses) {
      if (const auto same = same_as.find(x->shared_buffer()); same != same_as.end())
        *x = x->in_buffer(same->second, x->dtype());
      const Value& value = values[&x->buffer()];
      if (reads)
        is_table = is_table && (value.version > 0 ? value.is_table : !is_floating(x->dtype()));
    }
    if (is_pure(task, values)) {
      std::string key = typeid(task).name();
      task.read(Key(key, values));
      Task*& earlier = known[key];
      const auto is_kept = [&](const Use& use) {
        return !use.writes || is_table || values[&use.array->buffer()].last_use + nearby >= i;
      };
      if (earlier != nullptr && std::ranges::all_of(earlier->uses(), is_kept)) {
        const std::vector<Use> originals = earlier->uses();
        for (size_t k = 0; k < uses.size(); ++k) {
          if (!uses[k].writes) continue;
          same_as[uses[k].array->shared_buffer()] = originals[k].array->shared_buffer();
          size_t& last_use = values[&originals[k].array->buffer()].last_use;
          last_use = std::max(last_use, values[&uses[k].array->buffer()].last_use);
        }
        tasks[i].reset();
        continue;
      }
      earlier = &task;
    }
    for (const auto& [x, reads, writes] : uses) {
      if (!writes) continue;
      Value& value = values[&x->buffer()];
      value.is_table = is_table && (value.version == 0 || value.is_table);
      ++value.version;
    }
  }
  std::erase(tasks, nullptr);
}

void fold_constants(Tasks& tasks, Device device) {
  Values values = values_of(tasks);
  std::unordered_set<std::shared_ptr<Buffer>> constants;
  int64_t room = most_folded_bytes;
  for (std::unique_ptr<Task>& task : tasks) {
    const std::vector<Use> uses = task->uses();
    int64_t bytes = 0;
    const auto allows = [&](const Use& use) {
      if (use.writes) bytes += use.array->buffer().bytes();
      return use.writes ? bytes <= room : constants.contains(use.array->shared_buffer());
    };
    if (!std::ranges::all_of(uses, allows) || task->reports_faults() || !is_pure(*task, values))
      continue;
    room -= bytes;
    for (const Use& use : uses) {
      if (constants.insert(use.array->shared_buffer()).second) use.array->buffer().allocate();
    }
    task->add_workspace(device, false);
    task->run(device);
    task.reset();
  }
  std::erase(tasks, nullptr);
}

}  // namespace reel::compiler
