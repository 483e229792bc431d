// The forward recursion along anti-diagonals, in float64 and from tensor operations. It is the
// reference for the kernels.
#include <reel/autograd/operations.hpp>
#include <reel/losses/transducer/lattice.hpp>

namespace reel::losses {
namespace {

// Stands for -inf, whose second derivatives would be NaN.
constexpr double never = -1e30;

Tensor with_gradient_times(const Tensor& x, double factor) {
  return record("fast_emit", x.array(), {x},
                [factor](Backward& b) { b.give(0, b.upstream() * factor); });
}

// One kind of step.
struct Step {
  int64_t labels, frames;
  std::vector<Tensor> by_diagonal;  // [batch, labels + 1]: its log-probability from each cell
};

}  // namespace

Tensor Lattice::composed_log_total(const Tensor& logits) const {
  const Tensor frames(batch.input_lengths);
  const Tensor labels(batch.target_lengths);
  if (is_empty()) return where(labels == 0, reel::sum(logits, {1, 2, 3}).to(DType::float64), never);
  const Tensor counts = live(0, cells[1]);
  const Tensor x = where(counts.unsqueeze(3), logits.to(DType::float64), 0);
  const Tensor tokens = log_softmax(x.slice(3, 0, classes)) - batch.sigma;
  const Tensor index = Tensor(batch.labels).unsqueeze(1).expand(cells).unsqueeze(3);
  const std::array emissions{tokens.select(3, batch.blank), gather(tokens, 3, index).squeeze(3)};

  const int64_t diagonals = cells[1] + cells[2];
  const Tensor times = arange(diagonals, device).unsqueeze(1) - arange(cells[2], device);
  const Tensor places = clamp(times, 0, cells[1] - 1).expand(cells.with(1, diagonals));
  std::vector<Step> steps;
  const auto add_step = [&](int64_t emits, int64_t advance, const Tensor& log_probability) {
    const Tensor own =
        emits == 1 ? with_gradient_times(log_probability, label_weight_) : log_probability;
    const Tensor skewed = gather(where(counts, clamp_min(own, never), never), 1, places);
    // Only a blank may land just past the last frame.
    const Tensor fits = (times >= 0) & (times + advance + emits <= frames.reshape({-1, 1, 1}));
    steps.push_back({emits, advance, unbind(where(fits, skewed, never), 1)});
  };
  if (batch.durations.empty()) {
    add_step(0, 1, emissions[0]);
    add_step(1, 0, emissions[1]);
  }
  const Tensor spans = log_softmax(x.slice(3, classes));
  for (int k = 0; k < batch.durations.size(); ++k) {
    for (int64_t emits = batch.durations[k] > 0 ? 0 : 1; emits < 2; ++emits)
      add_step(emits, batch.durations[k], emissions[emits] + spans.select(3, k));
  }

  const Tensor nothing = full({cells[0], cells[2]}, never, {DType::float64, device});
  std::vector<Tensor> alpha{select_scatter(nothing, 0, 1, 0)};
  for (int64_t d = 1; d < diagonals; ++d) {
    Tensor total = nothing;
    for (const Step& step : steps) {
      const int64_t from = d - step.frames - step.labels;
      if (from < 0) continue;
      const Tensor term = alpha[from] + step.by_diagonal[from];
      total = logaddexp(total, step.labels == 0 ? term : pad(term.slice(1, 0, -1), 1, 1, 0, never));
    }
    alpha.push_back(total);
  }
  return gather(stack(alpha, 1).flatten(1), 1, ((frames + labels) * cells[2] + labels).unsqueeze(1))
      .squeeze(1);
}

}  // namespace reel::losses
