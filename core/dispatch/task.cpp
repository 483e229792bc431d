#include <reel/core/dispatch/task.hpp>
#include <reel/core/runtime/profile_log.hpp>

namespace reel {
namespace {

class UseLister : public Lister<UseLister> {
 public:
  void on_fixed(const void* /*field*/, size_t /*bytes*/) {}
  void on_number(const void* /*field*/) {}
  void on_array(Array& x, bool reads, bool writes) {
    if (x.defined()) uses.push_back({&x, reads, writes});
  }

  std::vector<Use> uses;
};

template <class Call>
class TaskOf final : public Task {
 public:
  TaskOf(const Call& call, std::string label) : Task(std::move(label)), call_(call) {}

  std::unique_ptr<Task> clone(std::string label) const override {
    return std::make_unique<TaskOf>(call_, std::move(label));
  }
  void read(FieldReader&& reader) override { call_.list(reader); }
  std::vector<Use> uses() override {
    UseLister lister;
    call_.list(lister);
    if constexpr (requires { call_.workspace; }) lister.write(call_.workspace);
    lister.update(held_fault);
    return std::move(lister.uses);
  }
  const char* kind() const override { return entry_name<Call>; }
  const Array* workspace() const override {
    if constexpr (requires { call_.workspace; }) return &call_.workspace;
    return nullptr;
  }
  bool reports_faults() const override {
    return requires { Call::reports_faults; } && !held_fault.defined();
  }
  void add_workspace(Device device, bool planned) override {
    if constexpr (requires { call_.workspace; }) {
      const auto bytes = table(device).entry<Call>().workspace;
      if (bytes == nullptr) return;
      call_.workspace =
          Array::whole(planned ? std::make_shared<Buffer>(device, bytes(call_), Buffer::Planned())
                               : std::make_shared<Buffer>(device, bytes(call_)),
                       DType::uint8);
    }
  }
  void prepare(Device device) const override {
    if (const auto ahead = table(device).entry<Call>().prepare) ahead(call_);
  }
  void run(Device device) const override {
    watchers.held_fault = held_fault.data();
    const std::unique_ptr<Watchers, void (*)(Watchers*)> restore(
        &watchers, [](Watchers* all) { all->held_fault = nullptr; });
    if (!live) return table(device).entry<Call>().run(call_);
    Call call = call_;
    reel::add_workspace(device, call);
    table(device).entry<Call>().run(call);
  }

 private:
  void* call_if(const std::type_info& type) override {
    return type == typeid(Call) ? &call_ : nullptr;
  }

  Call call_;
};

}  // namespace

template <class Call>
std::unique_ptr<Task> make_task(const Call& call, std::string name) {
  return std::make_unique<TaskOf<Call>>(call, std::move(name));
}

#define REEL_INSTANTIATE(Name, label) \
  template std::unique_ptr<Task> make_task(const call::Name&, std::string);
REEL_CALLS(REEL_INSTANTIATE)
#undef REEL_INSTANTIATE

void append_name(std::string& text, std::string_view own) {
  if (const char* operation = watchers.backward_of) {
    (text += operation) += " backward";
    if (own == "backward" || own == operation) return;
    text += ": ";
  }
  text += own;
}

void run_task(Device device, Task& task) {
  if (watchers.profile == nullptr) return task.run(device);
  watchers.profile->time(device, task);
}

bool same_view(const Array& a, const Array& b) {
  if (&a.buffer() != &b.buffer() || a.offset() != b.offset() || a.dtype() != b.dtype() ||
      a.shape() != b.shape()) {
    return false;
  }
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.size(axis) > 1 && a.stride(axis) != b.stride(axis)) return false;
  }
  return true;
}

bool fills_buffer(const Array& x) {
  return x.offset() == 0 && x.bytes() == x.buffer().bytes() && x.is_contiguous();
}

}  // namespace reel
