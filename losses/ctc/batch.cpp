#include <algorithm>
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

}  // namespace reel::losses
