// CTC's part of the C interface.
#include <cmath>
#include <reel/backends/shared/ctc_problem.hpp>
#include <reel/python/native/each.hpp>

namespace reel::python {
namespace {

call::CtcBatch read_batch(Job& job) {
  const ReelOptions& options = job.options;
  const Array scores = job.scores("the input", 3);
  const int64_t samples = scores.size(1);
  call::CtcBatch batch{scores,
                       job.indices("targets", {samples, -1}),
                       job.indices("input_lengths", {samples}),
                       job.indices("target_lengths", {samples}),
                       options.blank,
                       options.from_logits != 0,
                       options.first_frame,
                       options.all_frames};
  if (batch.blank < 0 || batch.blank >= batch.classes())
    fail(job.who, ": blank is ", batch.blank, ", but there are ", batch.classes(), " classes");
  constexpr int64_t most = 1 << 26;  // the kernels count in int32
  if (std::max({batch.frames(), samples, batch.classes(), batch.max_labels(), options.spacing}) >
      most)
    fail(job.who, ": the input is ", scores.shape(), " and targets ", batch.targets.shape(),
         ", but no size may pass ", most);
  const int64_t first = batch.first_frame;
  const bool is_sound =
      batch.all_frames == 0
          ? first == 0
          : batch.all_frames > first && first >= 0 && options.spacing > 0 &&
                first % options.spacing == 0 &&
                scores.size(0) == std::min(options.spacing, batch.all_frames - first);
  if (!is_sound) fail(job.who, ": the frames from ", first, " on are not a window");
  return batch;
}

// With the lattice and the checkpoints that are in the caller's state.
call::CtcRecursions read_recursions(Job& job) {
  const call::CtcBatch batch = read_batch(job);
  const int64_t samples = batch.samples(), frames = batch.frames(), spacing = job.options.spacing;
  const int64_t rows = spacing < 0 ? 0 : ceil_div(frames, std::max<int64_t>(spacing, 1));
  const Shape both{2, samples, rows, batch.row_cells()};
  const int64_t words = 2 * checked_count(job.who, both) + samples * (6 + 2 * frames);
  std::byte* rest = job.dense("the state", {words}, DType::int32).data();
  const auto part = [&](const Shape& shape, DType type) {
    const Array array = Array::borrow(rest, shape, type, job.device);
    rest += array.bytes();
    return array;
  };
  const Array kept = part(both, DType::float64);
  call::CtcRecursions call{.batch = batch,
                           .lattice = {.begin = batch.first_frame,
                                       .end = batch.first_frame + batch.scores.size(0),
                                       .norms = part({samples, frames, 2}, DType::float32),
                                       .nll = part({samples}, DType::float64),
                                       .log_total = part({samples}, DType::float64),
                                       .wide = part({samples}, DType::boolean)}};
  if (spacing > 0) {
    call.checkpoints = kept;
    call.spacing = spacing;
  } else if (spacing == 0) {
    call.lattice.alpha = kept.select(0, 0);
    call.lattice.beta = kept.select(0, 1);
  }
  return call;
}

void find_losses(Job& job) {
  const call::CtcRecursions call = read_recursions(job);
  const Array losses = job.dense("losses", {call.batch.samples()}, DType::float32);
  if (losses.numel() == 0) return;
  job.run(call);
  if (call.lattice.end == call.batch.frames()) write_losses(job, losses, call.lattice.nll, 1);
}

void find_gradient(Job& job) {
  call::CtcRecursions call = read_recursions(job);
  const call::CtcBatch& batch = call.batch;
  call::CtcLattice& lattice = call.lattice;
  const Array upstream = job.strided("upstream", {batch.samples()}, DType::float32);
  const Array gradient = job.strided("the gradient", batch.scores.shape(), batch.scores.dtype());
  if (gradient.numel() == 0) return;
  if (job.options.spacing < 0) fail(job.who, ": nothing was kept for the gradient");
  if (gradient.stride(2) != 1 && gradient.size(2) > 1)
    fail(job.who, ": the gradient's classes must be contiguous");
  if (call.spacing == 0) return job.run(call::CtcGradient{batch, lattice, upstream, gradient});
  call.resume = true;
  const Shape segment{batch.samples(), std::min(call.spacing, gradient.size(0)), batch.row_cells()};
  const Array alpha = job.take(segment, DType::float64), beta = job.take(segment, DType::float64);
  for (const int64_t end = lattice.end; lattice.begin < end; lattice.begin = lattice.end) {
    lattice.end = std::min(lattice.begin + call.spacing, end);
    const Shape rows = segment.with(1, lattice.end - lattice.begin);
    lattice.alpha = Array::borrow(alpha.data(), rows, DType::float64, job.device);
    lattice.beta = Array::borrow(beta.data(), rows, DType::float64, job.device);
    job.run(call);
    job.run(call::CtcGradient{batch, lattice, upstream, gradient});
  }
}

void find_path(Job& job) {
  const call::CtcBatch batch = read_batch(job);
  const Array path = job.dense("the path", {batch.samples(), batch.frames()}, DType::int64);
  if (batch.all_frames > 0) fail(job.who, ": it takes no window");
  if (batch.samples() == 0) return;
  const Array score = job.take({batch.samples()}, DType::float64);
  const auto cells = static_cast<double>(batch.frames() * batch.row_cells());
  job.run(
      call::CtcAlign{batch, path, score, std::max<int64_t>(1, std::llround(std::cbrt(2 * cells)))});

  const ctc::Problem problem(batch);
  const Faults faults(job);
  const Fault no_path{.kind = Fault::Kind::stated,
                      .who =
                          "forced_align: a target has no alignment: it needs more frames than "
                          "there are, or the scores along it are not finite"};
  const auto* scores = score.data<double>();
  auto* states = path.data<int64_t>();
  each(job, batch.samples(), [=] REEL_BODY(int64_t n) {
    if (!(scores[n] > -INFINITY)) faults.report(no_path);
  });
  each(job, path.numel(), [=] REEL_BODY(int64_t i) {
    if (states[i] >= 0)
      states[i] =
          problem.class_of(static_cast<int>(i / problem.frames), static_cast<int>(states[i]));
  });
}

}  // namespace
}  // namespace reel::python

REEL_DEFINE_FUNCTION(reel_losses_ctc, "ctc", find_losses)
REEL_DEFINE_FUNCTION(reel_losses_ctc_gradient, "ctc", find_gradient)
REEL_DEFINE_FUNCTION(reel_losses_ctc_align, "forced_align", find_path)
