#include <algorithm>
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/losses/shared/labels.hpp>
#include <reel/losses/transducer/lattice.hpp>

namespace reel::losses {
namespace {

constexpr const char* who = transducer_name;

Dims checked_durations(const std::vector<int64_t>& given) {
  if (given.size() > max_rank)
    fail(who, ": there are ", given.size(), " durations, but at most ", max_rank, " are allowed");
  Dims durations;
  for (const int64_t frames : given) durations.push_back(frames);
  const bool ascends =
      std::ranges::adjacent_find(given, std::ranges::greater_equal()) == given.end();
  if (!given.empty() && (!ascends || given[0] < 0 || given.back() < 1 || given.back() > INT32_MAX))
    fail(who, ": the durations are ", durations,
         ", but must ascend from 0 or more, and reach 1 or more");
  return durations;
}

Array checked_indices(const char* name, const Tensor& indices, const Shape& shape, Device device) {
  if (!indices.defined() || !is_integer(indices.dtype()) || indices.shape() != shape)
    fail(who, ": ", name, " is ", indices.dtype(), " ", indices.shape(), ", but must be integers ",
         shape);
  if (!indices.device().is_cpu() && indices.device() != device)
    fail(who, ": ", name, " is on ", indices.device(), ", but the scores are on ", device);
  return indices.array().to(device);
}

}  // namespace

Lattice::Lattice(const Shape& logits, Device on, const Tensor& targets, const Tensor& input_lengths,
                 const Tensor& target_lengths, const TransducerOptions& options)
    : cells(logits.part(0, 3)),
      classes(logits[3] - std::ssize(options.durations)),
      device(on),
      batch{.blank = options.blank,
            .durations = checked_durations(options.durations),
            .sigma = options.sigma},
      label_weight_(1 + options.fast_emit),
      zero_infinity_(options.zero_infinity),
      reduction_(options.reduction) {
  if (options.blank < 0 || options.blank >= classes)
    fail(who, ": blank is ", options.blank, ", but there are ", classes, " classes");
  if (!(options.sigma >= 0 && options.fast_emit >= 0 &&
        std::isfinite(options.sigma + options.fast_emit)))
    fail(who, ": sigma is ", options.sigma, " and fast_emit ", options.fast_emit,
         ", but each must be 0 or more");
  if (cells[2] == 0)
    fail(who, ": the logits are ", logits, ", but their third axis must count the labels + 1");
  const auto lengths = [&](const char* name, Fault::Kind kind, const Tensor& given, int64_t limit) {
    return checked_lengths(who, kind, checked_indices(name, given, {cells[0]}, device), limit);
  };
  const Array given = checked_indices("targets", targets, {cells[0], cells[2] - 1}, device);
  const Tensor frames =
      lengths("input_lengths", Fault::Kind::input_length, input_lengths, cells[1]);
  const Tensor labels =
      lengths("target_lengths", Fault::Kind::target_length, target_lengths, cells[2] - 1);
  batch.input_lengths = frames.array().reshape({cells[0]});
  batch.target_lengths = labels.array().reshape({cells[0]});
  batch.labels =
      pad(checked_labels(who, given, labels, classes, options.blank), 1, 0, 1, options.blank)
          .array();
}

Array Lattice::empty_cells(int64_t each, DType type) const {
  return Array::empty({cells[0], cells[1], cells[2], each}, type, device);
}

Tensor Lattice::live(int64_t first, int64_t end) const {
  const auto by_sample = [&](const Array& x) { return Tensor(x.reshape({cells[0], 1, 1})); };
  return (arange(first, end, 1, device).unsqueeze(1) < by_sample(batch.input_lengths)) &
         (arange(cells[2], device) <= by_sample(batch.target_lengths));
}

Lattice::Sum Lattice::sum(const Array& arcs, bool for_gradient) const {
  call::TransducerLattice call{batch, arcs, label_weight_,
                               Array::empty({cells[0]}, DType::float64, device)};
  if (for_gradient) call.shares = empty_cells(batch.arc_count(), DType::float32);
  dispatch(device, call);
  return {call.log_total, call.shares};
}

TransducerAlignment Lattice::best_path(const Array& arcs) const {
  const Shape labels{cells[0], cells[2] - 1};
  if (is_empty()) {
    const Tensor none = full(labels, -1, {DType::int64, device});
    return {none, none, zeros(labels, {.device = device}),
            where(Tensor(batch.target_lengths) == 0, 0.0, -INFINITY)};
  }
  call::TransducerLattice call{.batch = batch,
                               .arcs = arcs,
                               .label_weight = 1,
                               .log_total = Array::empty({cells[0]}, DType::float64, device),
                               .path = Array::empty({cells[0], cells[2], 2}, DType::int64, device)};
  dispatch(device, call);
  const Tensor path(call.path.slice(1, 0, labels[1]));
  const Tensor frames = path.select(2, 0).contiguous();
  const Tensor emitted = gather(Tensor(arcs.select(3, 1)), 1, relu(frames).unsqueeze(1)).squeeze(1);
  return {frames, path.select(2, 1).contiguous(),
          where(frames >= 0, exp(emitted), 0).to(DType::float32),
          Tensor(call.log_total).to(DType::float32)};
}

Tensor Lattice::losses(const Tensor& log_total, DType type) const {
  return where(log_total < -call::ctc_reach, zero_infinity_ ? 0 : INFINITY, 0 - log_total).to(type);
}

Tensor Lattice::reduced(const Tensor& losses) const {
  return reduced_over_samples(losses, batch.target_lengths, reduction_);
}

}  // namespace reel::losses
