#include <cmath>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/losses/basic/class_terms.hpp>
#include <reel/losses/shared/support.hpp>

namespace reel::losses {
namespace {

Terms picked(const char* who, const Tensor& log_probs, const Tensor& targets, const Tensor& weight,
             const Tensor& counts, double smoothing) {
  const Tensor chosen = where(counts, targets.to(DType::int64), 0);
  Tensor losses = -detail::gather_for(who, log_probs, -1, chosen.unsqueeze(-1)).squeeze(-1);
  Tensor weights = counts.to(log_probs.dtype());
  if (weight.defined())
    weights =
        where(counts, detail::index_select_for(who, weight.to(log_probs.dtype()), 0, chosen), 0);
  losses = where(counts, std::move(losses), 0) * weights;
  if (smoothing == 0) return {losses, weights};
  const Tensor spread =
      mean(weight.defined() ? log_probs * weight.to(log_probs.dtype()) : log_probs, -1);
  return {(1 - smoothing) * losses - smoothing * where(counts, spread, 0), weights};
}

Terms fused(const Tensor& logits, call::CrossEntropy call, const Shape& positions) {
  score_rows(call, logits.array().reshape({positions.product(), -1}));
  const Array losses = std::exchange(call.losses, {}).reshape(positions);
  const Tensor kept(std::exchange(call.logits, {}));
  const auto backward = [call, kept](Backward& b) {
    call::CrossEntropy forward = call;
    forward.logits = kept.array();
    b.give(0,
           Tensor(row_gradients(forward, b.upstream().array().reshape({-1})).reshape(b.shape(0))));
  };
  return {record("cross_entropy", losses, {logits}, backward), Tensor(call.weights)};
}

// -(y * on_true + (1 - y) * on_false), in which a factor of 0 wins over an infinite logarithm.
Tensor binary_terms(const char* who, const Tensor& y, Tensor on_true, const Tensor& on_false,
                    const BinaryOptions& options) {
  for (const Tensor* factor : {&options.weight, &options.pos_weight}) {
    if (!expands_to(factor->shape(), y.shape()))
      fail(who, ": cannot broadcast a weight of ", factor->shape(), " to ", y.shape());
  }
  on_true = where((y == 0) & isinf(on_true), 0, on_true);
  if (options.pos_weight.defined()) on_true *= options.pos_weight.to(y.dtype());
  const Tensor losses = (y - 1) * where((y == 1) & isinf(on_false), 0, on_false) - y * on_true;
  return reduced(options.weight.defined() ? losses * options.weight.to(y.dtype()) : losses,
                 options.reduction);
}

// At least -100. Below 1e-12 its slope stays at 1e12, so a certain mistake still has a gradient.
Tensor bounded_log(const Tensor& p) {
  const Tensor tiny = p < 1e-12;
  const Tensor exact = clamp_min(log(p.detach()), -100);
  return where(tiny, exact + (p - p.detach()) * 1e12, log(where(tiny, 1, p)));
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options) {
  constexpr const char* who = "cross_entropy";
  const Composite composite(who);
  const double smoothing = options.label_smoothing;
  check_smoothing(who, smoothing);
  check_classes(who, logits, options.weight);
  const Tensor weight =
      options.weight.defined() ? options.weight.to(lane_of(logits.dtype())) : Tensor();
  if (is_floating(targets.dtype())) {
    const Tensor log_probs = log_softmax(widened(who, logits));
    Tensor shares = matching(who, log_probs, targets) * (1 - smoothing) +
                    smoothing / static_cast<double>(logits.size(-1));
    if (weight.defined()) shares *= weight;
    return reduced(-sum(shares * where((shares == 0) & isinf(log_probs), 0, log_probs), -1),
                   options.reduction);
  }
  check_targets(who, logits, targets);
  call::CrossEntropy call{
      .logits = logits.array(), .ignore_index = options.ignore_index, .smoothing = smoothing};
  const bool learns_weight = Operation(who, {weight}).recorded();
  if (logits.numel() > 0 && !needs_second_derivative() && !learns_weight &&
      accepts(logits.device(), call)) {
    call.targets = targets.array().to(DType::int64).contiguous().reshape({-1});
    if (weight.defined()) call.class_weights = weight.array().clone();
    return fused(logits, call, targets.shape()).reduced_by(options.reduction);
  }
  const Tensor counts = targets != options.ignore_index;
  const Tensor log_probs = log_softmax(where(counts.unsqueeze(-1), widened(who, logits), 0));
  return picked(who, log_probs, targets, weight, counts, smoothing).reduced_by(options.reduction);
}

Tensor nll(const Tensor& log_probs, const Tensor& targets, const NllOptions& options) {
  constexpr const char* who = "nll";
  const Composite composite(who);
  check_classes(who, log_probs, options.weight);
  check_targets(who, log_probs, targets);
  return picked(who, widened(who, log_probs), targets, options.weight,
                targets != options.ignore_index, 0)
      .reduced_by(options.reduction);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& targets,
                            const BinaryOptions& options) {
  constexpr const char* who = "binary_cross_entropy";
  const Composite composite(who);
  const Tensor p = widened(who, probabilities);
  fail_if(((p < 0) | (p > 1)).array(),
          "binary_cross_entropy: a probability is not in [0, 1]; for logits, use "
          "binary_cross_entropy_with_logits");
  return binary_terms(who, matching(who, p, targets), bounded_log(p), bounded_log(1 - p), options);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const BinaryOptions& options) {
  constexpr const char* who = "binary_cross_entropy_with_logits";
  const Composite composite(who);
  const Tensor x = widened(who, logits);
  return binary_terms(who, matching(who, x, targets), logsigmoid(x), logsigmoid(-x), options);
}

Tensor kl_div(const Tensor& log_probs, const Tensor& targets, const KlDivOptions& options) {
  constexpr const char* who = "kl_div";
  const Composite composite(who);
  const Tensor x = widened(who, log_probs);
  const Tensor given = matching(who, x, targets);
  const Tensor y = options.log_target ? exp(given) : given;
  const Tensor absent = y == 0;
  const Tensor log_y = options.log_target ? where(absent, 0, given) : log(where(absent, 1, y));
  return reduced(y * (log_y - where(absent, 0, x)), options.reduction);
}

}  // namespace reel::losses
