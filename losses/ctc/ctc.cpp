#include <algorithm>
#include <cmath>
#include <limits>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>
#include <reel/losses/ctc.hpp>
#include <reel/losses/ctc/batch.hpp>
#include <reel/losses/ctc/composed.hpp>
#include <reel/losses/shared/labels.hpp>

namespace reel::losses {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// A GPU recomputes at the cost of a second recursion, which latency bounds, so it keeps more.
int64_t default_budget(Device device) { return int64_t{device.is_cpu() ? 256 : 4096} << 20; }

// The frames between checkpoints, or 0 if the whole lattice is within the budget. At the square
// root of T, the checkpoints and one segment together are as small as they can be.
int64_t checkpoint_spacing(const call::CtcBatch& batch, int64_t budget) {
  const auto frames = static_cast<double>(batch.frames());
  const double bytes = 16 * frames * static_cast<double>(batch.samples() * batch.row_cells());
  return bytes > static_cast<double>(budget) ? static_cast<int64_t>(std::ceil(std::sqrt(frames)))
                                             : 0;
}

Array empty_cells(const call::CtcBatch& batch, int64_t rows) {
  return Array::empty({batch.samples(), rows, batch.row_cells()}, DType::float64,
                      batch.scores.device());
}

// What the forward caches for the backward: the recursions' call, done.
call::CtcRecursions run_recursions(const call::CtcBatch& batch, bool for_gradient, int64_t budget) {
  const Device device = batch.scores.device();
  const int64_t samples = batch.samples();
  call::CtcRecursions call{
      .batch = batch,
      .lattice = {.end = batch.frames(),
                  .norms = Array::empty({samples, batch.frames(), 2}, DType::float32, device),
                  .nll = Array::empty({samples}, DType::float64, device),
                  .log_total = Array::empty({samples}, DType::float64, device),
                  .wide = Array::empty({samples}, DType::boolean, device)}};
  const bool fused_gradient = accepts(device, call::CtcGradient{.batch = batch});
  if (for_gradient && fused_gradient) call.spacing = checkpoint_spacing(batch, budget);
  if (call.spacing > 0) {
    call.checkpoints =
        Array::empty({2, samples, ceil_div(batch.frames(), call.spacing), batch.row_cells()},
                     DType::float64, device);
  } else if (for_gradient) {
    for (Array* rows : {&call.lattice.alpha, &call.lattice.beta}) {
      *rows = empty_cells(batch, batch.frames());
      if (!fused_gradient)
        fill(*rows, 0);  // the composed one reads every cell, and masks afterwards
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
      for (Array* rows : {&lattice.alpha, &lattice.beta}) {
        *rows = {};  // freed first, so that its memory serves again
        *rows = empty_cells(batch, lattice.end - lattice.begin);
      }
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
  if (batch.samples() == 0) return sum(scores, {0, 2}).to(type);
  Operation operation("ctc", {scores});
  call::CtcRecursions cached{.batch = batch};
  if (accepts(scores.device(), cached)) {
    const int64_t budget = options.memory_budget;
    cached = run_recursions(batch, operation.recorded(),
                            budget > 0 ? budget : default_budget(scores.device()));
  } else {
    const ComposedCtc composed(batch, scores.detach());
    ComposedCtc::Recursions recursions = composed.recursions(operation.recorded());
    recursions.nll = where(recursions.nll.to(type) == infinity, infinity, recursions.nll);
    if (operation.recorded()) cached.lattice = composed.to_lattice(recursions);
    cached.lattice.nll = recursions.nll.array();
  }
  Map map("ctc");
  const Expr nll = map.read(cached.lattice.nll);
  const Array losses =
      map.result((options.zero_infinity ? where(nll == infinity, 0, nll) : nll).to(type));
  return operation.finish(losses, [cached, scores](Backward& b) {
    b.give(0, gradient_of(cached, scores, b.upstream()));
  });
}

Tensor loss(const Tensor& scores, const Tensor& targets, const Tensor& input_lengths,
            const Tensor& target_lengths, const CtcOptions& options, bool from_logits) {
  if (options.memory_budget < 0) fail("ctc: memory_budget is ", options.memory_budget);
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
