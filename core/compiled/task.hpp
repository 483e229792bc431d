// A call of the dispatch table that is kept for later. Not a public header, nor is any beside it.
#pragma once

#include <memory>
#include <reel/core/table.hpp>
#include <string>
#include <vector>

namespace reel::compiled {

/// One of a call's arrays, which is defined.
struct Use {
  Array* array;
  bool reads, writes;
};

class Task {
 public:
  explicit Task(std::string label) : name(std::move(label)) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  virtual std::vector<Use> uses() = 0;
  virtual bool reports_faults() const = 0;
  virtual void add_workspace(Device device) = 0;
  virtual void prepare(Device device) const = 0;
  virtual void run(Device device) const = 0;

  /// Null if it is another kind of call.
  template <class Call>
  Call* as() {
    return static_cast<Call*>(call_if(typeid(Call)));
  }

  std::string name;

 private:
  virtual void* call_if(const std::type_info& type) = 0;
};

/// In the order in which they run.
using Tasks = std::vector<std::unique_ptr<Task>>;

/// A `Map` or a `Copy` becomes a `Fused`.
template <class Call>
std::unique_ptr<Task> make_task(const Call& call, std::string name);

/// Runs it, under the thread's profile if there is one.
void run_task(Device device, Task& task);

/// Whether they are the same elements in the same arrangement.
bool same_view(const Array& a, const Array& b);
/// Whether it has each byte of its buffer once, in order.
bool fills_buffer(const Array& x);

}  // namespace reel::compiled
