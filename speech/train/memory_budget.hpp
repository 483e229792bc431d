#pragma once

#include <reel/speech/train/run_folder.hpp>

namespace reel::speech {

/// How a large model's batches are fitted into memory. It is settled before the first step and kept
/// in the checkpoint, since the order of the sums decides the run's bits.
struct REEL_API MemoryBudget {
  /// The most input frames that go through the model at once, with their padding; 0 for a whole
  /// batch.
  int64_t part_frames = 0;
  bool recomputes = false;

  /// For batches of that many frames, and `bytes` for the activations. It recomputes only if the
  /// longest sample does not fit otherwise.
  static MemoryBudget within(double bytes, const Recognizer& recognizer, int64_t batch_frames,
                             int64_t longest_frames);
  /// That of the folder's checkpoint, or else one for the memory that is free on all ranks.
  static MemoryBudget choose(Recognizer& recognizer, int64_t batch_frames, int64_t longest_frames,
                             const RunFolder* folder);

  void visit(nn::Visitor& v) const;
};

}  // namespace reel::speech
