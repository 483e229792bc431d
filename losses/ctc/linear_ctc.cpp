// The frames go through the layer and the recursions a segment at a time. The forward keeps alpha
// where each segment starts. The backward goes from the last segment to the first, and finds each
// one's logits again.
#include <algorithm>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/linalg/array_matmul.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/algorithms/reduce.hpp>
#include <reel/core/arrays/lowered.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>
#include <reel/losses/ctc/batch.hpp>
#include <reel/losses/shared/labels.hpp>

namespace reel::losses {
namespace {

using detail::multiply;

constexpr const char* who = "linear_ctc";

// Those frames, with zeros for the padding, whose NaN would reach the weight's gradient.
Tensor live_frames(const Tensor& x, const call::CtcBatch& batch, int64_t begin, int64_t end) {
  const Tensor live = arange(begin, end, 1, x.device()).unsqueeze(1) < Tensor(batch.input_lengths);
  return where(live.unsqueeze(2), x.slice(0, begin, end), 0);
}

struct Layer {
  Tensor x;
  Array weight, bias;

  Layer(const Tensor& input, const Tensor& weights, const Tensor& biases, DType type)
      : x(input.detach()),
        weight(lowered(weights.array(), type)),
        bias(biases.defined() ? lowered(biases.array(), type) : Array()) {}

  // Moves the call to the segment that starts there, and returns its input, as rows.
  Array open(call::CtcRecursions& call, int64_t begin) const {
    const int64_t end = std::min(begin + call.spacing, x.size(0));
    Array rows = live_frames(x, call.batch, begin, end).to(weight.dtype()).flatten(0, 1).release();
    call.batch.scores = {};
    call.batch.scores =
        multiply(who, rows, weight.transpose(0, 1), bias).reshape({end - begin, x.size(1), -1});
    call.batch.first_frame = call.lattice.begin = begin;
    call.lattice.end = end;
    return rows;
  }
};

void give_gradients(Backward& b, call::CtcRecursions call, DType type) {
  const Layer layer(b.input(0), b.input(1), b.input(2), type);
  const Device device = layer.x.device();
  const Array upstream = b.upstream().array().to(DType::float32);
  const Array d_x = b.wants(0) ? Array::empty(b.shape(0), layer.x.dtype(), device) : Array();
  Tensor d_weight;
  Tensor d_bias;
  const auto add = [](Tensor& total, const Array& more) {
    total = total.defined() ? total + Tensor(more) : Tensor(more);
  };
  call.resume = true;
  for (int64_t segment = call.checkpoints.size(2) - 1; segment >= 0; --segment) {
    const Array rows = layer.open(call, segment * call.spacing);
    add_rows(call.lattice, call.batch);
    dispatch(device, call);
    const Array g = detail::empty_rows({rows.size(0), call.batch.classes()}, type, device);
    dispatch(device, call::CtcGradient{call.batch, call.lattice, upstream,
                                       g.reshape(call.batch.scores.shape())});
    if (b.wants(0)) {
      const Array own = d_x.slice(0, call.lattice.begin, call.lattice.end);
      copy_into(own, multiply(who, g, layer.weight).reshape(own.shape()));
    }
    if (b.wants(1)) add(d_weight, multiply(who, g.transpose(0, 1), rows, {}, {.wide = true}));
    if (b.wants(2)) add(d_bias, reduce(Scalar::add, g, {0}).reshape({-1}).to(DType::float32));
  }
  if (b.wants(0)) b.give(0, Tensor(d_x));
  b.give(1, d_weight);
  b.give(2, d_bias);
}

}  // namespace

Tensor linear_ctc(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& targets,
                  const Tensor& input_lengths, const Tensor& target_lengths,
                  const CtcOptions& options) {
  const Composite composite(who);
  if (x.rank() != 3) fail(who, ": x is ", x.shape(), ", but must be [T, N, width]");
  detail::check_linear(who, x, weight, bias);
  const DType type = detail::matmul_type(
      promote(promote(x.dtype(), weight.dtype()), bias.defined() ? bias.dtype() : weight.dtype()));
  const Tensor scores(Array::borrow(nullptr, x.shape().with(2, weight.size(0)), type, x.device()));
  call::CtcRecursions call{
      checked_ctc_batch(scores, targets, input_lengths, target_lengths, options.blank, true)};
  const int64_t most_logits = x.device().is_cuda() ? 1 << 27 : 1 << 22;
  const int64_t frame = std::max<int64_t>(x.size(1), 1) * weight.size(0);
  call.spacing = std::max(least_spacing(call.batch),
                          std::min(most_logits / frame, frames_in_budget(call.batch, options)));
  const char* reason = refusal(x.device(), call::CtcGradient{.batch = call.batch});
  if (reason == nullptr) reason = refusal(x.device(), call);
  if (needs_second_derivative()) reason = "a second derivative may be taken";
  if (call.spacing >= x.size(0) || x.numel() == 0 || !stays_fused(who, reason)) {
    return ctc_from_logits(linear(live_frames(x, call.batch, 0, x.size(0)), weight, bias), targets,
                           input_lengths, target_lengths, options);
  }

  const Autocast off(DType::float32);
  Operation operation(who, {x, weight, bias}, Save::inputs);
  call.batch.all_frames = x.size(0);
  call.lattice = empty_lattice(call.batch);
  call.checkpoints = empty_checkpoints(call.batch, call.spacing);
  const Layer layer(x, weight, bias, type);
  for (int64_t begin = 0; begin < x.size(0); begin += call.spacing) {
    layer.open(call, begin);
    dispatch(x.device(), call);
  }
  call.batch.scores = call.workspace = {};
  const Tensor losses =
      operation.finish(losses_of(call.lattice, options, DType::float32),
                       [call, type](Backward& b) { give_gradients(b, call, type); });
  return reduced_over_samples(losses, call.batch.target_lengths, options.reduction);
}

}  // namespace reel::losses
