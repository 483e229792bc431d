#include <algorithm>
#include <limits>
#include <reel/autograd/elementwise.hpp>
#include <reel/autograd/reductions.hpp>
#include <reel/core/map.hpp>
#include <reel/core/table.hpp>
#include <reel/optim/adamw.hpp>

namespace reel::optim {
namespace {

using Call = call::AdamW;

constexpr double infinity = std::numeric_limits<double>::infinity();

void check_range(const char* name, double value, double limit) {
  if (!(value >= 0 && value < limit))
    fail("AdamW: ", name, " is ", value, ", not in [0, ", limit, ")");
}

Array sum_squares(const Call& update, Device device) {
  call::SumSquares call;
  for (const Call::Slot& slot : update.slots) call.arrays.push_back(slot.gradient);
  if (accepts(device, call)) {
    call.out = Array::empty({}, DType::float64, device);
    dispatch(device, call);
    return call.out;
  }
  Tensor total(filled({}, 0, DType::float64, device));
  for (const Array& gradient : call.arrays) {
    const Tensor wide(gradient.to(DType::float64));
    total = std::move(total) + sum(wide * wide);
  }
  return total.array();
}

void update_composed(const Call& call) {
  for (const Call::Slot& slot : call.slots) {
    Map map("AdamW");
    const DType type = slot.mean.dtype();
    const auto factor = [&](Call::Factor which) { return map.read(call.factors.select(0, which)); };
    const Expr applies = factor(Call::apply) != 0;
    const Expr g = map.read(slot.gradient) * factor(Call::gradient_scale).to(type);
    const Expr old_mean = map.read(slot.mean);
    const Expr old_square = map.read(slot.square);
    const Expr old_weight = map.read(slot.weight);
    const Expr mean = old_mean + (1 - call.beta1) * (g - old_mean);
    const Expr square = old_square + (1 - call.beta2) * (g * g - old_square);
    const Expr spread = sqrt(square * factor(Call::square_scale).to(type)) + call.eps;
    const Expr weight = old_weight * factor(Call::weight_scale).to(type) -
                        factor(Call::step_size).to(type) * mean / spread;
    map.write(slot.mean, where(applies, mean, old_mean));
    map.write(slot.square, where(applies, square, old_square));
    map.write(slot.weight, where(applies, weight, old_weight));
    map.run();
  }
}

// State starts as zeros, and follows a parameter that has been moved or cast.
void follow(Array& state, const Shape& shape, DType type, Device device) {
  if (!state.defined()) state = filled(shape, 0, type, device);
  if (state.device() != device || state.dtype() != type) state = state.to(device).to(type);
}

}  // namespace

AdamW::AdamW(const std::vector<Parameter>& parameters, AdamWOptions options)
    : options_(std::move(options)),
      steps_(filled({}, 0, DType::float64, Device::cpu())),
      squares_(steps_.clone()) {
  check_range("lr", options_.lr, infinity);
  check_range("beta1", options_.beta1, 1);
  check_range("beta2", options_.beta2, 1);
  check_range("eps", options_.eps, infinity);
  check_range("weight_decay", options_.weight_decay, infinity);
  check_range("max_grad_norm", options_.max_grad_norm, infinity);
  for (const Parameter& parameter : parameters) {
    const auto same = [&](const State& state) { return state.parameter.is_same(parameter); };
    if (parameter.defined() && std::ranges::none_of(states_, same))
      states_.push_back({parameter.share()});
  }
  if (states_.empty()) fail("AdamW: there are no parameters");
}

Tensor AdamW::gradient_norm() const { return sqrt(Tensor(squares_)); }

// Counts the step unless it is skipped, and returns its `Call::factors`.
Array AdamW::advance() {
  const Device device = steps_.device();
  const Tensor scheduled = options_.schedule ? options_.schedule(steps()) : Tensor();
  Array factors = Array::empty({Call::factor_count}, DType::float64, device);
  Map map("AdamW");
  const Expr norm = sqrt(map.read(squares_));
  const Expr applies = where(map.read(fault_flag(device)) == 0, norm < infinity, false);
  const Expr before = map.read(steps_);
  const Expr step = before + 1;
  const Expr lr = scheduled.defined() ? map.read(scheduled.array()) * options_.lr
                                      : map.constant(options_.lr, DType::float64);
  const double most = options_.max_grad_norm;
  map.write(factors.select(0, Call::apply), applies);
  map.write(factors.select(0, Call::gradient_scale),
            most > 0 ? minimum(most / (norm + 1e-6), 1) : 1);
  map.write(factors.select(0, Call::weight_scale), 1 - lr * options_.weight_decay);
  map.write(factors.select(0, Call::step_size), lr / (1 - pow(options_.beta1, step)));
  map.write(factors.select(0, Call::square_scale), 1 / (1 - pow(options_.beta2, step)));
  map.write(steps_, where(applies, step, before));
  map.run();
  return factors;
}

void AdamW::step(const Gradients& gradients) {
  const NoGrad unrecorded;
  const Device device = states_[0].parameter.device();
  poll_fault(device);
  Call call{.beta1 = options_.beta1, .beta2 = options_.beta2, .eps = options_.eps};
  std::vector<Parameter*> updated;
  for (State& state : states_) {
    const Tensor weight = state.parameter;
    const Tensor* gradient = gradients.find(weight);
    if (gradient == nullptr) continue;
    check_same_device("AdamW", states_[0].parameter.value().array(), weight.array());
    check_same_device("AdamW", weight.array(), gradient->array());
    for (Array* moment : {&state.mean, &state.square}) {
      follow(*moment, weight.shape(), lane_of(weight.dtype()), device);
    }
    call.slots.push_back({weight.array(), gradient->array().to(weight.dtype()).contiguous(),
                          state.mean, state.square});
    updated.push_back(&state.parameter);
  }
  if (updated.empty())
    fail("AdamW: none of its parameters has a gradient; were they used on the tape?");

  follow(steps_, {}, DType::float64, device);
  squares_ = sum_squares(call, device);
  call.factors = advance();
  for (Parameter* parameter : updated) parameter->begin_update();
  if (accepts(device, call)) {
    dispatch(device, call);
  } else {
    update_composed(call);
  }
}

}  // namespace reel::optim
