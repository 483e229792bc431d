#pragma once

#include <cstring>
#include <reel/core/dispatch/task.hpp>
#include <span>
#include <string_view>

namespace reel::compiler {

/// The calls of one run of a step's code, written out flat. That is quick to do at every run, and
/// quick to compare. Traces with the same `form` can share a `Step`.
struct Trace {
  struct Call {
    std::unique_ptr<Task> (*make)(std::string name);  // an empty one of its kind
    size_t form, value, name;                         // where it begins in each
    size_t value_end = 0;
  };

  /// A buffer that the calls use.
  struct Source {
    uint64_t serial;
    Device device;
    int64_t bytes;
    std::weak_ptr<Buffer> planned{};     // if the step has made it. Its code counts the handles.
    std::shared_ptr<Buffer> captured{};  // otherwise
    bool is_written = false;
    int64_t bytes_read = 0;
    /// If it is captured and no weight: where `values` has its serial, and then its size.
    std::optional<size_t> identity{};
  };

  struct Argument {
    size_t source;  // which gets a contiguous copy
    Array given;
  };

  /// An operation that took its composed form, and why.
  struct Declined {
    const char *who, *reason;
  };

  /// What precedes an array's sizes and strides in the form.
  struct View {
    int32_t source;  // -1 if it is not defined
    int16_t rank, type;
  };

  /// Leaves the memory of its lists for the next.
  void clear();

  std::string_view form() const { return {form_.data(), form_size_}; }
  [[gnu::always_inline]] void add_form(const void* data, size_t bytes) {
    if (form_size_ + bytes > form_.size()) [[unlikely]]
      form_.resize(2 * (form_size_ + bytes));
    std::memcpy(form_.data() + form_size_, data, bytes);
    form_size_ += bytes;
  }
  template <class T>
  void add_form(const T& value) {
    add_form(static_cast<const void*>(&value), sizeof(value));
  }

  std::vector<Call> calls;
  /// What is not in the form: numbers, where each array begins, and which tensors were captured.
  std::vector<int64_t> values;
  std::vector<Source> sources;
  std::vector<Argument> arguments;
  /// The planned sources that something still holds: the results, and whatever the step stored.
  std::vector<size_t> survivors;
  std::vector<std::shared_ptr<void>> shared;
  std::string names;  // each ends with a zero
  std::vector<Declined> declined;
  /// Whether a weight's 16-bit copy was written again meanwhile.
  bool has_refreshed = false;
  /// Of the buffers that were made meanwhile.
  uint64_t first_serial = 0;

 private:
  std::vector<char> form_;
  size_t form_size_ = 0;
};

/// Fills in one of a trace's calls. An array views its source's entry in `stand_ins`, or without
/// one what was captured. If the call is read again, it keeps its stand-ins.
class TraceReader final : public FieldReader {
 public:
  TraceReader(const Trace& trace, size_t call,
              std::span<const std::shared_ptr<Buffer>> stand_ins = {});

  void on_array(Array& x, bool reads, bool writes) override;
  void on_fixed(void* field, size_t bytes) override;
  void on_number(void* field) override;

 private:
  std::shared_ptr<void> next_shared() override;

  const Trace& trace_;
  std::span<const std::shared_ptr<Buffer>> stand_ins_;
  const char* form_;
  const int64_t* value_;
};

}  // namespace reel::compiler
