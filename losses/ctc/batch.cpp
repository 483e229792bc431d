#include <algorithm>
#include <cmath>
#include <reel/core/map.hpp>
#include <reel/losses/ctc/batch.hpp>

namespace reel::losses {
namespace {

Array checked_indices(const char* name, const Tensor& indices, int rank, const Array& scores) {
  if (!is_integer(indices.dtype()))
    fail("ctc: ", name, " must hold integers, not ", indices.dtype());
  if (indices.rank() != rank || indices.size(0) != scores.size(1)) {
    fail("ctc: ", name, " is ", indices.shape(), ", but must be [", scores.size(1),
         rank == 2 ? ", S]" : "]", " for scores of ", scores.shape(), " ([T, N, C])");
  }
  Array array = indices.array();
  if (array.device().is_cpu()) array = array.to(scores.device());
  check_same_device("ctc", scores, array);
  return array.dtype() == DType::int32 ? array : array.to(DType::int64);
}

}  // namespace

call::CtcBatch checked_ctc_batch(const Tensor& scores, const Tensor& targets,
                                 const Tensor& input_lengths, const Tensor& target_lengths,
                                 int64_t blank, bool from_logits) {
  const char* name = from_logits ? "logits" : "log_probs";
  if (scores.rank() != 3 || !is_floating(scores.dtype())) {
    fail("ctc: ", name, " must be floating and [T, N, C], not ", scores.dtype(), " ",
         scores.shape());
  }
  if (blank < 0 || blank >= scores.size(2)) {
    fail("ctc: blank is ", blank, ", but there are ", scores.size(2), " classes");
  }
  call::CtcBatch batch{scores.array(),
                       checked_indices("targets", targets, 2, scores.array()),
                       checked_indices("input_lengths", input_lengths, 1, scores.array()),
                       checked_indices("target_lengths", target_lengths, 1, scores.array()),
                       blank,
                       from_logits};
  // The kernels count in int32, and their exponents rise by under 3 a frame. 2^26 frames of 10 ms
  // are more than a week.
  constexpr int64_t most = 1 << 26;
  if (std::max({batch.frames(), batch.samples(), batch.classes(), batch.max_labels()}) > most) {
    fail("ctc: ", name, " is ", scores.shape(), " and targets ", targets.shape(),
         ", but no size may pass ", most);
  }
  return batch;
}

call::CtcLattice empty_lattice(const call::CtcBatch& batch) {
  const Device device = batch.scores.device();
  const int64_t samples = batch.samples();
  return {.end = batch.frames(),
          .norms = Array::empty({samples, batch.frames(), 2}, DType::float32, device),
          .nll = Array::empty({samples}, DType::float64, device),
          .log_total = Array::empty({samples}, DType::float64, device),
          .wide = Array::empty({samples}, DType::boolean, device)};
}

void add_rows(call::CtcLattice& lattice, const call::CtcBatch& batch) {
  for (Array* rows : {&lattice.alpha, &lattice.beta}) {
    *rows = {};  // freed first, so that its memory serves again
    *rows = Array::empty({batch.samples(), lattice.end - lattice.begin, batch.row_cells()},
                         DType::float64, batch.scores.device());
  }
}

Array empty_checkpoints(const call::CtcBatch& batch, int64_t spacing) {
  return Array::empty({2, batch.samples(), ceil_div(batch.frames(), spacing), batch.row_cells()},
                      DType::float64, batch.scores.device());
}

int64_t frames_in_budget(const call::CtcBatch& batch, const CtcOptions& options) {
  if (options.memory_budget < 0) fail("ctc: memory_budget is ", options.memory_budget);
  // A GPU recomputes at the cost of a second recursion, which latency bounds, so it keeps more.
  const int64_t usual = int64_t{batch.scores.device().is_cpu() ? 256 : 4096} << 20;
  return (options.memory_budget > 0 ? options.memory_budget : usual) /
         (16 * std::max<int64_t>(batch.samples(), 1) * batch.row_cells());
}

int64_t least_spacing(const call::CtcBatch& batch) {
  return static_cast<int64_t>(std::ceil(std::sqrt(static_cast<double>(batch.frames()))));
}

Array losses_of(const call::CtcLattice& lattice, const CtcOptions& options, DType type) {
  Map map("ctc");
  const Expr nll = map.read(lattice.nll);
  return map.result((options.zero_infinity ? where(nll == INFINITY, 0, nll) : nll).to(type));
}

}  // namespace reel::losses
