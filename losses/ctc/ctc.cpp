#include <algorithm>
#include <limits>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>
#include <reel/losses/ctc.hpp>
#include <reel/losses/ctc/batch.hpp>
#include <reel/losses/ctc/composed.hpp>
#include <reel/losses/shared/labels.hpp>

namespace reel::losses {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// What the forward caches for the backward: the recursions' call, done.
call::CtcRecursions run_recursions(const call::CtcBatch& batch, bool for_gradient, bool fits) {
  const Device device = batch.scores.device();
  call::CtcRecursions call{.batch = batch, .lattice = empty_lattice(batch)};
  const bool fused_gradient = accepts(device, call::CtcGradient{.batch = batch});
  if (for_gradient && fused_gradient && !fits) {
    call.spacing = least_spacing(batch);
    call.checkpoints = empty_checkpoints(batch, call.spacing);
  } else if (for_gradient) {
    add_rows(call.lattice, batch);
    if (!fused_gradient) {  // the composed one reads every cell, and masks afterwards
      fill(call.lattice.alpha, 0);
      fill(call.lattice.beta, 0);
    }
  }
  dispatch(device, call);
  call.workspace = {};
  return call;
}

// With the scores' order of frames and samples, so that undoing a transpose makes it contiguous.
Array empty_gradient(const Array& scores) {
  const bool batch_first = scores.stride(1) > scores.stride(0);
  const Shape shape = (batch_first ? scores.transpose(0, 1) : scores).shape();
  const Array gradient = Array::empty(shape, scores.dtype(), scores.device());
  return batch_first ? gradient.transpose(0, 1) : gradient;
}

Array run_gradient(call::CtcRecursions cached, const Array& upstream) {
  const call::CtcBatch& batch = cached.batch;
  const Device device = batch.scores.device();
  Array gradient = empty_gradient(batch.scores);
  call::CtcLattice& lattice = cached.lattice;
  cached.resume = cached.spacing > 0;
  for (lattice.begin = 0; lattice.begin < batch.frames(); lattice.begin = lattice.end) {
    if (cached.resume) {
      lattice.end = std::min(lattice.begin + cached.spacing, batch.frames());
      add_rows(lattice, batch);
      dispatch(device, cached);
    }
    dispatch(device, call::CtcGradient{batch, lattice, upstream.to(DType::float32), gradient});
  }
  return gradient;
}

Tensor gradient_of(const call::CtcRecursions& cached, const Tensor& scores,
                   const Tensor& upstream) {
  const call::CtcBatch& batch = cached.batch;
  scores.array();  // throws if the scores are a parameter that has been updated since
  if (is_recording()) {
    const ComposedCtc composed(batch, scores);
    return composed.gradient(composed.recursions(true), upstream);
  }
  if (accepts(scores.device(), call::CtcGradient{.batch = batch})) {
    return Tensor(run_gradient(cached, upstream.array()));
  }
  return ComposedCtc(batch, scores).gradient(ComposedCtc::from_lattice(cached.lattice), upstream);
}

// Each sample's loss. The forward caches alpha, beta and nll, and the backward is built on them.
Tensor sample_losses(const call::CtcBatch& batch, const Tensor& scores, const CtcOptions& options) {
  const DType type = lane_of(scores.dtype());
  const bool fits = batch.frames() <= frames_in_budget(batch, options);
  if (batch.samples() == 0) return sum(scores, {0, 2}).to(type);
  Operation operation("ctc", {scores});
  call::CtcRecursions cached{.batch = batch};
  if (accepts(scores.device(), cached)) {
    cached = run_recursions(batch, operation.recorded(), fits);
  } else {
    const ComposedCtc composed(batch, scores.detach());
    ComposedCtc::Recursions recursions = composed.recursions(operation.recorded());
    recursions.nll = where(recursions.nll.to(type) == infinity, infinity, recursions.nll);
    if (operation.recorded()) cached.lattice = composed.to_lattice(recursions);
    cached.lattice.nll = recursions.nll.array();
  }
  return operation.finish(losses_of(cached.lattice, options, type), [cached, scores](Backward& b) {
    b.give(0, gradient_of(cached, scores, b.upstream()));
  });
}

Tensor loss(const Tensor& scores, const Tensor& targets, const Tensor& input_lengths,
            const Tensor& target_lengths, const CtcOptions& options, bool from_logits) {
  const call::CtcBatch batch =
      checked_ctc_batch(scores, targets, input_lengths, target_lengths, options.blank, from_logits);
  return reduced_over_samples(sample_losses(batch, scores, options), batch.target_lengths,
                              options.reduction);
}

}  // namespace

Tensor ctc(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
           const Tensor& target_lengths, const CtcOptions& options) {
  return loss(log_probs, targets, input_lengths, target_lengths, options, false);
}

Tensor ctc_from_logits(const Tensor& logits, const Tensor& targets, const Tensor& input_lengths,
                       const Tensor& target_lengths, const CtcOptions& options) {
  return loss(logits, targets, input_lengths, target_lengths, options, true);
}

}  // namespace reel::losses
