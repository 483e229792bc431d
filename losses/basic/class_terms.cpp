#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/losses/basic/class_terms.hpp>
#include <reel/losses/shared/support.hpp>

namespace reel::losses {

Tensor Terms::reduced_by(Reduction reduction) const {
  if (reduction != Reduction::mean) return reduced(losses, reduction);
  const Tensor total = sum(weights);
  return sum(losses) / where(total == 0, 1, total);
}

void check_smoothing(const char* who, double smoothing) {
  if (!(smoothing >= 0 && smoothing <= 1))
    fail(who, ": label_smoothing is ", smoothing, ", not in [0, 1]");
}

void check_classes(const char* who, const Tensor& scores, const Tensor& weight) {
  if (scores.rank() == 0 || scores.size(-1) == 0 || !is_floating(scores.array().dtype())) {
    fail(who, ": the input is ", scores.dtype(), " ", scores.shape(),
         ", not floating [..., classes]");
  }
  if (!weight.defined()) return;
  if (weight.shape() != Shape{scores.size(-1)})
    fail(who, ": the weight is ", weight.shape(), ", but there are ", scores.size(-1), " classes");
  check_same_device(who, scores.array(), weight.array());
}

void check_targets(const char* who, const Tensor& scores, const Tensor& targets) {
  const Shape positions = scores.shape().part(0, scores.rank() - 1);
  if (!is_integer(targets.array().dtype()) || targets.shape() != positions) {
    fail(who, ": the targets are ", targets.dtype(), " ", targets.shape(), ", but scores of ",
         scores.shape(), ", with the classes last, need integers ", positions);
  }
  check_same_device(who, scores.array(), targets.array());
}

// The padding that a matmul leaves after each row stays, also in the gradient.
void score_rows(call::CrossEntropy& call, const Array& logits) {
  const int64_t rows = logits.size(0);
  const bool is_padded = logits.strides() == Dims{round_up(logits.size(1), 8), 1};
  call.logits = is_padded ? logits : logits.contiguous().reshape({-1}).reshape(logits.shape());
  call.losses = Array::empty({rows}, DType::float32, logits.device());
  call.weights = Array::empty({rows}, DType::float32, logits.device());
  call.saved = Array::empty({rows, 2}, DType::float32, logits.device());
  dispatch(logits.device(), call);
}

Array row_gradients(const call::CrossEntropy& scored, const Array& upstream) {
  const Array& logits = scored.logits;
  const Shape padded = logits.shape().with(1, std::max(logits.stride(0), logits.size(1)));
  Array out = Array::empty(padded, logits.dtype(), logits.device()).slice(1, 0, logits.size(1));
  dispatch(logits.device(), call::CrossEntropyGradient{scored, upstream, out});
  return out;
}

}  // namespace reel::losses
