// The rows go through the layer and the loss a chunk at a time, those that count first, so that the
// matmuls can stop where they end. When the loss is one number, its gradients are known but for a
// factor, so they are found at once, from the same logits.
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/ops/elementwise/formula.hpp>
#include <reel/autograd/ops/linalg/array_matmul.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/algorithms/indexed.hpp>
#include <reel/core/algorithms/reduce.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/arrays/lowered.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/losses/basic/class_terms.hpp>
#include <reel/losses/shared/support.hpp>

namespace reel::losses {
namespace {

using detail::multiply;

constexpr const char* who = "linear_cross_entropy";

using Wants = std::array<bool, 3>;  // the gradients of x, of the weight, and of the bias

struct Outcome {
  Tensor losses, weights;
  std::array<Tensor, 3> gradients;
};

// Each chunk adds to the whole of the weight's gradient, so a chunk must have rows to repay that.
int64_t rows_in_chunk(int64_t rows, int64_t classes, Device device) {
  const int64_t most = device.is_cuda() ? std::max<int64_t>(4096, (1 << 28) / classes)
                                        : std::max<int64_t>(256, (1 << 22) / classes);
  return round_up(ceil_div(rows, ceil_div(rows, most)), 128);
}

class Chunks {
 public:
  Chunks(const Tensor& targets, const CrossEntropyOptions& options, DType type)
      : call_{.ignore_index = options.ignore_index, .smoothing = options.label_smoothing},
        type_(type),
        counts_(targets != options.ignore_index),
        order_(sorted_order(counts_.array(), 0, true, counts_.numel())),
        places_(scatter(empty_like(order_), 0, order_, arange(order_.numel(), order_.device()))),
        targets_(index_select(targets, 0, order_)) {
    if (options.weight.defined())
      call_.class_weights = options.weight.array().to(DType::float32).clone();
  }

  // x is [rows, width], and `upstream` [rows].
  Outcome run(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& upstream,
              Wants wants) const {
    const Tensor ordered =
        index_select(where(counts_.unsqueeze(1), x.detach().to(type_), 0), 0, order_);
    const Array w = lowered(weight.array(), type_);
    const Array b = bias.defined() ? lowered(bias.array(), type_) : Array();
    const Tensor slopes =
        upstream.rank() > 0 ? index_select(upstream, 0, order_) : upstream.expand(order_.shape());
    const Tensor count = sum(counts_);
    const int64_t size = rows_in_chunk(x.size(0), weight.size(0), x.device());
    std::array<std::vector<Tensor>, 3> parts;
    Outcome outcome;
    const auto add = [&](int i, const Tensor& more) {
      Tensor& total = outcome.gradients[i];
      total = total.defined() ? total + more : more;
    };
    for (int64_t first = 0; first < x.size(0); first += size) {
      const auto own = [&](const Tensor& all) { return all.array().slice(0, first, first + size); };
      const Array limit = (count - first).release();
      call::CrossEntropy call = call_;
      call.targets = own(targets_);
      score_rows(call, multiply(who, own(ordered), w.transpose(0, 1), b, {.limit = limit}));
      parts[0].emplace_back(call.losses);
      parts[1].emplace_back(call.weights);
      if (wants == Wants{}) continue;
      const Array g = row_gradients(call, own(slopes));
      call = {};
      if (wants[0]) parts[2].emplace_back(multiply(who, g, w, {}, {.limit = limit}));
      if (wants[1])
        add(1, Tensor(multiply(who, g.transpose(0, 1), own(ordered), {}, {true, limit, true})));
      if (wants[2]) add(2, Tensor(reduce(Scalar::add, g, {0}).reshape({-1})));
    }
    outcome.losses = index_select(cat(parts[0]), 0, places_);
    outcome.weights = cat(parts[1]);
    if (wants[0])
      outcome.gradients[0] =
          where(counts_.unsqueeze(1), index_select(cat(parts[2]), 0, places_), 0);
    return outcome;
  }

 private:
  call::CrossEntropy call_;
  DType type_;
  Tensor counts_, order_, places_, targets_;
};

}  // namespace

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& bias,
                            const Tensor& targets, const CrossEntropyOptions& options) {
  const Composite composite(who);
  detail::check_linear(who, x, weight, bias);
  const DType type = detail::matmul_type(
      promote(promote(x.dtype(), weight.dtype()), bias.defined() ? bias.dtype() : weight.dtype()));
  const Shape positions = x.shape().part(0, x.rank() - 1);
  const Tensor scores(Array::borrow(nullptr, x.shape().with(-1, weight.size(0)), type, x.device()));
  check_smoothing(who, options.label_smoothing);
  check_classes(who, scores, options.weight);
  const char* reason =
      unless(type != DType::float64 && !is_floating(targets.dtype()) && x.numel() > 0,
             "it is float64, or its targets are probabilities");
  if (needs_second_derivative() || Operation(who, {options.weight}).recorded())
    reason = "a second derivative, or that of the classes' weights, may be taken";
  if (!stays_fused(who, reason)) return cross_entropy(linear(x, weight, bias), targets, options);
  check_targets(who, scores, targets);

  const Autocast off(DType::float32);
  const bool is_native =
      refusal(x.device(), call::CrossEntropy{.logits = scores.array()}) == nullptr;
  const Chunks chunks(targets.to(DType::int64).flatten(), options,
                      is_native ? type : DType::float32);
  const Tensor rows = x.reshape({-1, x.size(-1)});
  const auto is_wanted = [](const Tensor& input) { return Operation(who, {input}).recorded(); };
  const bool is_each = options.reduction == Reduction::none;
  // In float16, the smallest probabilities would be lost without it.
  const double boost = type == DType::float16 ? 256 : 1;
  const Outcome outcome =
      chunks.run(rows, weight, bias, full({}, boost, {.device = x.device()}),
                 is_each ? Wants{} : Wants{is_wanted(x), is_wanted(weight), is_wanted(bias)});
  if (is_each) {
    const auto backward = [chunks](Backward& b) {
      const Outcome again = chunks.run(b.input(0), b.input(1), b.input(2), b.upstream().flatten(),
                                       {b.wants(0), b.wants(1), b.wants(2)});
      for (int i = 0; i < 3; ++i) b.give(i, again.gradients[i]);
    };
    return record(who, outcome.losses.array().reshape(positions), {rows, weight, bias}, backward,
                  Save::inputs);
  }
  const Tensor total =
      record(who, sum(outcome.losses).release(), {rows, weight, bias},
             [gradients = outcome.gradients, boost](Backward& b) {
               for (int i = 0; i < 3; ++i) {
                 if (b.wants(i))
                   b.give(i, formula::mul_or_zero(b.upstream() / boost, gradients[i]));
               }
             });
  if (options.reduction == Reduction::mean)
    return Terms{total, outcome.weights}.reduced_by(Reduction::mean);
  return options.reduction == Reduction::sum || positions.empty() ? total : total / positions[0];
}

}  // namespace reel::losses
