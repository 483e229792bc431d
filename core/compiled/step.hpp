// Not a public header.
#pragma once

#include <reel/core/compiled/memory_plan.hpp>
#include <reel/core/compiled/recorder.hpp>

namespace reel::compiled {

/// Working memory that steps use in turn. It grows to the most that any has needed.
class Arena {
 public:
  std::byte* reserve(Device device, int64_t bytes);

 private:
  std::vector<std::unique_ptr<Buffer>> blocks_;  // one for each device
};

/// A recorded step, optimised and laid out in memory.
class Step {
 public:
  /// Takes the recorder's tasks. The arrays are stand-ins.
  Step(Recorder& recorder, std::vector<Array> arguments, std::vector<Array> results);

  /// False once a weight that it uses has moved, or is gone.
  bool is_current() const;
  /// The results are new arrays.
  std::vector<Array> run(const std::vector<Array>& arguments, Arena& arena);

  size_t calls() const { return tasks_.size(); }
  int64_t working_bytes() const { return plan_.bytes; }

 private:
  void prepare() const;
  void launch();
  void capture();

  std::vector<Array> arguments_, results_;
  Array fault_flag_;
  Tasks tasks_;
  MemoryPlan plan_;
  std::vector<std::shared_ptr<Buffer>> weights_;
  std::vector<Buffer*> written_;  // and not planned
  struct Lowered {
    std::shared_ptr<Buffer> weight;
    bool ends_current;
  };
  std::vector<Lowered> lowered_;
  std::byte* memory_ = nullptr;
  bool has_run_ = false;
  /// On a GPU: graphs, and between them the halves of exchanges between ranks.
  std::vector<std::function<void()>> pieces_;
};

}  // namespace reel::compiled
