#pragma once

#include <reel/autograd/tape.hpp>
#include <reel/training/process_group.hpp>

namespace reel::training {

/// What the ranks split between them.
enum class Shard {
  nothing,
  /// The gradients and the optimizer state. Using such a tensor gathers it, so all ranks must.
  state,
  /// Also the weights, each of which is gathered for the operations that use it. All ranks must use
  /// them in the same order.
  weights,
};

struct DataParallelOptions {
  /// The most gradient that goes in one exchange, unless a single parameter has more.
  double bucket_mib = 25;
  /// Whether each step gives every rank the first one's buffers, such as running statistics.
  bool share_buffers = true;
  Shard shard = Shard::nothing;
  /// A weight with fewer elements stays whole, even with `Shard::weights`.
  int64_t least_sharded = 1 << 16;
};

/// Trains one model on every rank of a job, each with its part of every batch. Without a launcher
/// it changes nothing, and costs nothing.
///
///     training::DataParallel parallel(net);
///     ...
///     adamw.step(parallel.backward(tape, loss, x.size(0)));
class REEL_API DataParallel {
 public:
  /// Joins the job, refuses models that differ, and gives every rank the first one's weights and a
  /// random seed of its own. Make it once the model is on its device, and before a checkpoint is
  /// resumed.
  explicit DataParallel(nn::ModuleRef model, const DataParallelOptions& options = {});

  /// The gradients that one process would get from all ranks' batches together. `loss` is a mean
  /// over this rank's `count` items, which may be none. They are exchanged while the backward runs.
  ///
  /// To accumulate, take the first parts with `tape.backward` and pass their sum as `earlier`. The
  /// parts' losses must then add up to the mean. Gradients that are not the model's stay local,
  /// and an optimizer that would step both kinds throws.
  Gradients backward(Tape& tape, const Tensor& loss, const Operand& count,
                     const Gradients& earlier = {}) const;
  /// The same for gradients that are already there. One rank may call this while others call
  /// `backward`.
  Gradients average(const Gradients& own, const Operand& count) const;

  /// Every rank calls it. While `work` runs, each has the whole weights, and can use them alone.
  /// Afterwards the sharded ones have the values of the first rank's.
  void with_whole_weights(const std::function<void()>& work) const;

  const ProcessGroup& group() const { return group_; }

 private:
  class Reduction;

  ProcessGroup group_;
  DataParallelOptions options_;
  std::vector<Parameter> weights_, buffers_;
};

}  // namespace reel::training
