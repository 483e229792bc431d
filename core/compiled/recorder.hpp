// Not a public header.
#pragma once

#include <optional>
#include <reel/core/compiled/task.hpp>
#include <unordered_map>
#include <unordered_set>

namespace reel::compiled {

/// Takes this thread's calls while it is in scope, and runs none.
///
/// The buffers that are made meanwhile are planned, and a task gets a stand-in for each. So the
/// step's own handles are counted as they are without a recorder, and it reuses the same buffers;
/// but one that is overwritten whole gets a new stand-in, so that each value has its own.
class Recorder {
 public:
  Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  std::shared_ptr<Buffer> new_buffer(Device device, int64_t bytes);
  void take(std::unique_ptr<Task> task);
  /// The view that tasks have of it now.
  Array stand_in(const Array& x);
  /// Always the same buffer, so that tasks are ordered by it.
  Array fault_flag(Device device);
  /// Whether a task writes this buffer, which is not planned.
  bool writes(const Buffer& buffer) const { return written_.contains(&buffer); }

  /// A planned buffer that something still holds.
  struct Survivor {
    std::shared_ptr<Buffer> buffer;
    Array value;  // all of its stand-in
  };
  std::vector<Survivor> survivors();

  /// For a step that will not run: what it has made can no longer be used, and what it would have
  /// written has no current 16-bit copy.
  void abandon();

  Tasks tasks;
  /// The weights whose 16-bit copies must be current when the step begins.
  std::unordered_set<std::shared_ptr<Buffer>> lowered_weights;

 private:
  struct Made {
    std::weak_ptr<Buffer> buffer;
    std::shared_ptr<Buffer> stand_in;
  };
  Array stand_in(const Array& x, bool fresh);

  std::unordered_map<uint64_t, Made> made_;  // by serial
  std::unordered_set<const Buffer*> written_;
  std::vector<Array> fault_flags_;
};

/// For a buffer that has outlived a step that failed. Tensors and parameters that view it throw.
void retire_unwritten(Buffer& buffer);

}  // namespace reel::compiled
