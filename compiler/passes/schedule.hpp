// A model of a step's time and memory, in which values may be dropped and computed again.
#pragma once

#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {

inline constexpr int never = INT32_MAX;

/// The tasks and their buffers, by number.
struct Dataflow {
  Dataflow(Tasks& tasks, const std::vector<Array>& results);

  struct Value {
    std::shared_ptr<Buffer> buffer;
    int64_t bytes;                        // 0 unless it is planned
    std::vector<int> writers{}, users{};  // ascending; a result's last user is past the last task
    int deadline = never;   // the last task before which its writers would give the same again
    bool is_small = false;  // so that keeping it is better than any work

    bool can_be_made_at(int task) const {
      return !writers.empty() && writers.back() < task && task <= deadline;
    }
    bool is_gone_at(int task, int drop) const { return task > std::min(users.back(), drop); }
  };
  struct Node {
    struct Use {
      int value;
      bool reads, writes;
    };
    std::vector<Use> uses;            // in the order of the task's own
    std::vector<size_t> overwritten;  // those whose memory an output takes, if they end here
    double work;                      // as the bytes that the device would move in its time
  };

  std::vector<Value> values;
  std::vector<Node> nodes;
};

/// The tasks in their order, each after those that make again what it needs. `drops` has for each
/// value the task after which it is dropped, or `never`.
struct Schedule {
  Schedule(const Dataflow& flow, const std::vector<int>& drops);

  /// The bytes over the limit, added up over the original tasks.
  double excess(int64_t limit) const;

  /// A buffer, and the steps that need it. The first are the values' own.
  struct Copy {
    int value;
    int first = never, last = 0;
  };
  struct Step {
    int task;
    std::vector<int> copies;  // for each of its uses
  };

  std::vector<Copy> copies;
  std::vector<Step> steps;
  std::vector<bool> is_repeated;  // for each task
  double work = 0;                // of the repeats
  std::vector<int64_t> bytes;     // the most at each task, or at the repeats just before it
  int64_t peak_bytes = 0;
  int peak_task = 0;

 private:
  class Builder;
  void measure(const Dataflow& flow);
};

}  // namespace reel::compiler
