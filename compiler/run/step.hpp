#pragma once

#include <reel/compiler/passes/memory_plan.hpp>
#include <reel/compiler/trace/translation.hpp>

namespace reel::compiler {

/// Working memory that steps use in turn. It grows to the most that any has needed.
class Arena {
 public:
  std::byte* reserve(Device device, int64_t bytes);
  bool holds(const std::byte* memory, int64_t bytes) const;

 private:
  std::vector<std::unique_ptr<Buffer>> blocks_;  // one for each device
};

/// A trace, fused and laid out in memory.
class Step {
 public:
  /// With an `earlier` step of the same form, it serves the traces of both, and all others that
  /// differ from them only where they do. A `memory_limit` of 0 is none.
  Step(const Trace& trace, int64_t memory_limit, const Step* earlier = nullptr);

  bool has_form_of(const Trace& trace) const { return form_ == trace.form(); }
  /// For a trace of its form.
  bool serves(const Trace& trace) const;
  /// False once a weight that it uses has moved, or is gone.
  bool is_current() const;
  bool takes(std::span<const Array> arguments) const;
  /// Launches the tasks that change nothing, so that a GPU works while the call is traced. It does
  /// so only if the guesses so far have been right. Returns whether it did.
  bool start(std::span<const Array> arguments, const Arena& arena);
  /// Whether a call whose arguments it takes was for this step. Each wasted start doubles the run
  /// of right guesses that the next one needs.
  void score_guess(bool was_right, bool had_started);
  /// Does what the trace says, and gives its survivors their memory and their values.
  void run(const Trace& trace, Arena& arena, bool has_started);

  std::string explain() const;
  size_t calls() const { return tasks_.size(); }
  int64_t working_bytes() const { return plan_.bytes; }

 private:
  void take(Translation translation, size_t traced_calls, int64_t memory_limit);
  void plan_memory();
  void fit_into(int64_t limit);
  void prepare() const;
  void fill_inputs(const Trace& trace, bool has_started);
  void launch(bool has_started);
  void capture();

  std::string form_;
  std::vector<int64_t> values_;
  std::vector<bool> variable_;  // for each of those
  std::vector<std::shared_ptr<Buffer>> weights_;
  std::vector<Trace::Declined> declined_;

  Device device_;
  Tasks tasks_;
  size_t head_start_ = 0;  // the first so many tasks
  int64_t right_guesses_ = 0, needed_guesses_ = 1;
  std::vector<std::pair<Task*, size_t>> live_;
  std::vector<Translation::Input> inputs_;
  std::vector<size_t> numbers_;
  std::vector<Array> results_;
  MemoryPlan plan_;

  std::byte* memory_ = nullptr;
  bool has_run_ = false;
  /// On a GPU: graphs, and between them live tasks and the halves of exchanges between ranks.
  std::vector<std::function<void()>> pieces_;
};

}  // namespace reel::compiler
