#include <limits>
#include <numbers>
#include <reel/autograd/operations.hpp>
#include <reel/core/dispatch/fault.hpp>
#include <reel/losses/ctc/composed.hpp>
#include <reel/losses/shared/labels.hpp>

namespace reel::losses {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// The class of each state, and the blank for those past a sample's last.
Tensor checked_classes(const call::CtcBatch& batch, const Tensor& target_lengths) {
  const Tensor labels =
      pad(checked_labels("ctc", batch.targets, target_lengths, batch.classes(), batch.blank), 1, 0,
          batch.row_cells() / 2 - batch.max_labels(), batch.blank);
  return stack({full(labels.shape(), batch.blank, options_of(labels)), labels}, 2).flatten(1);
}

// [N, cells + 2]: a row behind two empty states, so that a slice of it is the row shifted.
Tensor with_margin(const Tensor& row) { return pad(row, 1, 2, 0, -infinity); }

// [N, cells]: whether a path may reach a state from two back, where the classes differ.
Tensor can_skip(const Tensor& classes) {
  return pad(classes.slice(1, 2) != classes.slice(1, 0, -2), 1, 2, 0, false);
}

Tensor within_reach(const Tensor& logarithms) {
  return where(abs(logarithms.detach()) > call::ctc_reach, -infinity, logarithms);
}

}  // namespace

ComposedCtc::ComposedCtc(const call::CtcBatch& batch, const Tensor& scores)
    : frames_(batch.frames()),
      cells_(batch.row_cells()),
      from_logits_(batch.from_logits),
      input_lengths_(
          checked_lengths("ctc", Fault::Kind::input_length, batch.input_lengths, frames_)),
      live_(length_mask(input_lengths_.squeeze(1), frames_).unsqueeze(2)),
      states_(arange(cells_, scores.device())) {
  const Tensor target_lengths =
      checked_lengths("ctc", Fault::Kind::target_length, batch.target_lengths, batch.max_labels());
  last_states_ = 2 * target_lengths;
  classes_ = checked_classes(batch, target_lengths);

  const Tensor x = where(live_, scores.transpose(0, 1).to(DType::float64), 0);
  const Tensor highest = amax(x.detach(), 2, true);
  const Tensor masked = highest == -infinity;
  peaks_ = where(masked, 0, where(highest == infinity, not_a_number, highest));
  shifted_ = x - peaks_;
  if (from_logits_) sums_ = where(masked, 1, sum(exp(shifted_), 2, true));
}

// Reverses each sample's states along the last axis.
Tensor ComposedCtc::mirror_states(const Tensor& x) const {
  const Tensor index = maximum(last_states_ - states_, 0);
  return gather(x, -1, x.rank() == 2 ? index : index.unsqueeze(1).expand(x.shape()));
}

// Reverses each sample's frames in [N, T, cells].
Tensor ComposedCtc::mirror_frames(const Tensor& x) const {
  const Tensor index = maximum(input_lengths_ - 1 - arange(frames_, x.device()), 0);
  return gather(x, 1, index.unsqueeze(2).expand(x.shape()));
}

// [N, T, cells]. A state past the last has none.
Tensor ComposedCtc::emissions(const Tensor& frames, const Tensor& classes) const {
  const Tensor chosen = gather(frames, 2, classes.unsqueeze(1).expand({-1, frames_, -1}));
  return where((states_ <= last_states_).unsqueeze(1), chosen, -infinity);
}

// Before the first frame, every path is in state 0.
Tensor ComposedCtc::first_row() const {
  return where(states_ == 0, zeros(classes_.shape(), options_of(shifted_)), -infinity);
}

// One recursion. Returns the sums into each state before its emission, [N, T, cells], and sets
// `last` to the row after each sample's last frame.
Tensor ComposedCtc::sweep(const Tensor& emitted, const Tensor& classes, Tensor* last) const {
  const Tensor skips = can_skip(classes);
  const std::vector<Tensor> frames = unbind(emitted, 1);
  Tensor row = first_row();
  std::vector<Tensor> arrivals;
  for (int64_t t = 0; t < frames_; ++t) {
    const Tensor margined = with_margin(row);
    arrivals.push_back(logaddexp(logaddexp(row, margined.slice(1, 1, -1)),
                                 where(skips, margined.slice(1, 0, -2), -infinity)));
    row = where(live_.select(1, t), arrivals.back() + frames[t], row);
  }
  if (last != nullptr) *last = row;
  return frames_ > 0 ? stack(arrivals, 1) : emitted;
}

ComposedCtc::Recursions ComposedCtc::recursions(bool with_beta) const {
  Recursions result;
  const Tensor emitted = emissions(shifted_, classes_);
  Tensor last;
  result.alpha = sweep(emitted, classes_, &last) + emitted;
  if (with_beta) {
    const Tensor mirrored = mirror_states(classes_);
    result.beta =
        mirror_frames(sweep(emissions(mirror_frames(shifted_), mirrored), mirrored, nullptr));
  }
  const Tensor ends = with_margin(last);
  result.log_total =
      within_reach(logaddexp(gather(ends, 1, last_states_ + 2), gather(ends, 1, last_states_ + 1)))
          .squeeze(1);

  // A scatter adds in order, so the sum's rounding does not depend on the padding.
  const Tensor terms = where(live_, from_logits_ ? log(sums_) : -peaks_, 0).squeeze(2);
  const Tensor first = zeros({}, options_of(states_)).expand(terms.shape());
  const Tensor normalisers =
      scatter_add(zeros(last_states_.shape(), options_of(terms)), 1, first, terms);
  result.nll = normalisers.squeeze(1) - result.log_total;
  if (from_logits_) result.nll = maximum(result.nll, 0);
  return result;
}

Tensor ComposedCtc::gradient(const Recursions& recursions, const Tensor& upstream) const {
  const Tensor nll = recursions.nll.detach().reshape({-1, 1, 1});
  const Tensor counts = logical_and(live_, nll < infinity);

  // Outside this band a kernel's lattice is not set, and no alignment passes.
  const Tensor t = arange(frames_, nll.device()).unsqueeze(1);
  const Tensor last = last_states_.unsqueeze(2);
  const Tensor lowest = last + 1 - 2 * (input_lengths_.unsqueeze(2) - t);
  const Tensor band = logical_and(states_ >= lowest, states_ <= minimum(2 * t + 1, last));
  const Tensor logs = where(logical_and(counts, band),
                            recursions.alpha + mirror_states(recursions.beta), -infinity);

  // Each frame's posterior is divided by its own sum, which cancels the recursions' drift.
  const Tensor shares = exp(logs - where(counts, amax(logs.detach(), 2, true), 0));
  const Tensor by_class = scatter_add(zeros({}, options_of(shares)).expand(shifted_.shape()), 2,
                                      classes_.unsqueeze(1).expand(shares.shape()), shares);
  Tensor result = -by_class / where(counts, sum(by_class, 2, true), 1);
  if (from_logits_) result = std::move(result) + exp(shifted_) / sums_;
  const Tensor weights = upstream.reshape({-1, 1, 1});
  result = where(counts, std::move(result) * weights, 0);
  const Tensor poisoned = live_ & isnan(nll) & (weights != 0);
  return where(poisoned, not_a_number, std::move(result)).transpose(0, 1);
}

ComposedCtc::BestPath ComposedCtc::best_path() const {
  const Tensor skips = can_skip(classes_);
  const Tensor emitted = emissions(shifted_, classes_) + peaks_;
  Tensor row = first_row();
  std::vector<Tensor> moves;
  for (int64_t t = 0; t < frames_; ++t) {
    const Tensor margined = with_margin(row);
    const Tensor ways = stack(
        {row, margined.slice(1, 1, -1), where(skips, margined.slice(1, 0, -2), -infinity)}, 0);
    moves.push_back(where(live_.select(1, t), argmax(ways, 0), 0).to(DType::int8));
    row = where(live_.select(1, t), amax(ways, 0) + emitted.select(1, t), row);
  }
  const Tensor ends = gather(with_margin(row), 1, last_states_ + 2 - states_.slice(0, 0, 2));
  const Tensor score = within_reach(amax(ends, 1, true));
  Tensor state = last_states_ - argmax(ends, 1, true);
  std::vector<Tensor> states(frames_ + 1, state.slice(1, 0, 0));
  for (int64_t t = frames_ - 1; t >= 0; --t) {
    states[t] = state;
    state = maximum(state - gather(moves[t], 1, maximum(state, 0)), 0);
  }
  return {where(logical_and(live_.squeeze(2), score > -infinity), cat(states, 1), -1),
          score.squeeze(1)};
}

call::CtcLattice ComposedCtc::to_lattice(const Recursions& recursions) const {
  const Tensor norms = cat({peaks_, from_logits_ ? sums_ : ones_like(peaks_)}, 2);
  return {.end = frames_,
          .alpha = recursions.alpha.array().contiguous(),
          .beta = recursions.beta.array().contiguous(),
          .norms = norms.array().to(DType::float32),
          .nll = recursions.nll.array().contiguous(),
          .log_total = recursions.log_total.array().contiguous(),
          .wide = ones(recursions.nll.shape(), {DType::boolean, peaks_.device()}).array()};
}

ComposedCtc::Recursions ComposedCtc::from_lattice(const call::CtcLattice& lattice) {
  const auto logarithms = [&](const Array& cells) {
    const Tensor mantissas(cells.reinterpret(DType::float32).slice(2, 0, INT64_MAX, 2));
    const Tensor exponents(cells.reinterpret(DType::int32).slice(2, 1, INT64_MAX, 2));
    return where(
        Tensor(lattice.wide).reshape({-1, 1, 1}), Tensor(cells),
        log(mantissas.to(DType::float64)) + exponents.to(DType::float64) * std::numbers::ln2);
  };
  return {logarithms(lattice.alpha), logarithms(lattice.beta), Tensor(lattice.log_total),
          Tensor(lattice.nll)};
}

}  // namespace reel::losses
