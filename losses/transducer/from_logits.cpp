#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/losses/transducer/cells.hpp>

namespace reel::losses {
namespace {

constexpr const char* who = transducer_name;

const Shape& checked_shape(const Tensor& logits) {
  if (logits.rank() != 4 || !is_floating(logits.dtype()))
    fail(who, ": the logits must be floating and [batch, time, labels + 1, classes], not ",
         logits.dtype(), " ", logits.shape());
  return logits.shape();
}

Tensor fused_log_total(const Lattice& lattice, const Tensor& logits) {
  Operation operation(who, {logits}, Save::inputs);
  const Array arcs = lattice.empty_cells(lattice.batch.arc_count(), DType::float64);
  const Array norms = lattice.empty_cells(2, DType::float32);
  Cells{lattice, logits.array()}.score(arcs, norms);
  const Lattice::Sum sum = lattice.sum(arcs, operation.recorded());
  return operation.finish(sum.log_total, [lattice, norms, shares = sum.shares](Backward& b) {
    const Array upstream = (-b.upstream()).to(DType::float32).release();
    b.give(0, Tensor(Cells{lattice, b.input(0).array()}.gradient(norms, shares, upstream)));
  });
}

}  // namespace

Tensor transducer(const Tensor& logits, const Tensor& targets, const Tensor& input_lengths,
                  const Tensor& target_lengths, const TransducerOptions& options) {
  const Composite composite(who);
  const Autocast off(DType::float32);
  const Lattice lattice(checked_shape(logits), logits.device(), targets, input_lengths,
                        target_lengths, options);
  const bool fuses =
      !lattice.is_empty() &&
      stays_fused(who, unless(logits.dtype() != DType::float64 && !needs_second_derivative(),
                              "it is float64, or a second derivative may be taken"));
  const Tensor log_total =
      fuses ? fused_log_total(lattice, logits) : lattice.composed_log_total(logits);
  return lattice.reduced(lattice.losses(log_total, lane_of(logits.dtype())));
}

TransducerAlignment transducer_align(const Tensor& logits, const Tensor& targets,
                                     const Tensor& input_lengths, const Tensor& target_lengths,
                                     const TransducerOptions& options) {
  const Lattice lattice(checked_shape(logits), logits.device(), targets, input_lengths,
                        target_lengths, options);
  const Array arcs = lattice.empty_cells(lattice.batch.arc_count(), DType::float64);
  if (!lattice.is_empty())
    Cells{lattice, logits.array()}.score(arcs, lattice.empty_cells(2, DType::float32));
  return lattice.best_path(arcs);
}

}  // namespace reel::losses
