// A call of the dispatch table that is kept for later.
#pragma once

#include <memory>
#include <optional>
#include <reel/core/dispatch/lister.hpp>
#include <reel/core/dispatch/table.hpp>
#include <string>
#include <vector>

namespace reel {

/// Fills in a call's fields from wherever they were kept.
class FieldReader : public Lister<FieldReader> {
 public:
  FieldReader() = default;
  FieldReader(const FieldReader&) = delete;
  FieldReader& operator=(const FieldReader&) = delete;
  virtual ~FieldReader() = default;

  virtual void on_array(Array& x, bool reads, bool writes) = 0;
  virtual void on_fixed(void* field, size_t bytes) = 0;
  virtual void on_number(void* field) = 0;
  /// A call that is read again keeps its state.
  template <class T>
  FieldReader& shared(std::shared_ptr<T>& state) {
    const std::shared_ptr<void> kept = next_shared();
    if (!state) state = std::static_pointer_cast<T>(kept);
    return *this;
  }

 private:
  virtual std::shared_ptr<void> next_shared() = 0;
};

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

  /// The same call, on the same arrays.
  virtual std::unique_ptr<Task> clone(std::string label) const = 0;
  virtual void read(FieldReader&& reader) = 0;
  virtual std::vector<Use> uses() = 0;
  /// Its entry's name.
  virtual const char* kind() const = 0;
  /// Null if its kind has none.
  virtual const Array* workspace() const = 0;
  virtual bool reports_faults() const = 0;
  virtual void add_workspace(Device device, bool planned) = 0;
  virtual void prepare(Device device) const = 0;
  virtual void run(Device device) const = 0;

  /// Null if it is another kind of call, or if it is live and so must not be rewritten.
  template <class Call>
  Call* as() {
    if (live && !std::same_as<Call, call::Collective>) return nullptr;
    return static_cast<Call*>(call_if(typeid(Call)));
  }

  /// Whether it stays out of a GPU's graph.
  bool stands_alone() {
    return live || as<call::Collective>() != nullptr || as<call::Factorisation>() != nullptr ||
           as<call::Substitution>() != nullptr;
  }

  std::string name;
  /// For a call whose fields change from one trace to the next: its place in them. It is read
  /// again for each run, and runs as an uncompiled call does.
  std::optional<size_t> live;
  /// If defined, a `HeldFault` that takes the call's fault, for a later task to raise.
  Array held_fault;

 private:
  virtual void* call_if(const std::type_info& type) = 0;
};

/// In the order in which they run.
using Tasks = std::vector<std::unique_ptr<Task>>;

template <class Call>
std::unique_ptr<Task> make_task(const Call& call, std::string name);

/// A call's name in a profile: its `own`, after the operation whose backward is running.
void append_name(std::string& text, std::string_view own);

/// Runs it, under the thread's profile if there is one.
void run_task(Device device, Task& task);

/// Whether they are the same elements in the same arrangement.
bool same_view(const Array& a, const Array& b);
/// Whether it has each byte of its buffer once, in order.
bool fills_buffer(const Array& x);

}  // namespace reel
