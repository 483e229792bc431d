#include <cmath>
#include <map>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/engine/usage.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/core/arrays/lowered.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/optim/rule.hpp>
#include <reel/optim/stepping/sharded_step.hpp>
#include <reel/optim/stepping/support.hpp>
#include <reel/optim/stepping/used_rows.hpp>

namespace reel::optim {
namespace {

Array sum_squares(call::SumSquares call, Device device) {
  if (!call.arrays.empty() && accepts(device, call)) {
    call.out = Array::empty({}, DType::float64, device);
    dispatch(device, call);
    return call.out;
  }
  Tensor total = zeros({}, {DType::float64, device});
  for (const Array& gradient : call.arrays)
    total += sum(square(Tensor(gradient.to(DType::float64))));
  return total.array();
}

Parameter float64_buffer(const Shape& shape) {
  return Parameter::buffer(zeros(shape, {DType::float64}));
}

}  // namespace

class Optimizer::State {
 public:
  State(const Groups& groups, Rule given) : rule(std::move(given)) {
    rule.check("lr", rule.lr);
    rule.check("weight_decay", rule.weight_decay);
    rule.check("max_grad_norm", rule.max_grad_norm);
    rule.check("max_grad_value", rule.max_grad_value);
    std::vector<double> settings;
    std::map<int64_t, const Group*> group_of;
    for (const Group& group : groups.list()) {
      for (const Parameter& parameter : group.parameters.list()) {
        if (!parameter.defined() || parameter.is_buffer()) continue;
        const auto [seen, fresh] = group_of.emplace(parameter.identity(), &group);
        if (seen->second != &group)
          fail(rule.name, ": a parameter of ", parameter.shape(), " is in two groups");
        if (!fresh) continue;
        weights_.push_back(parameter.share());
        settings.push_back(group.lr.value_or(rule.lr));
        settings.push_back(group.weight_decay.value_or(rule.weight_decay));
      }
    }
    if (weights_.empty()) fail(rule.name, ": there are no parameters");
    for (const double setting : settings) rule.check("a group's lr or weight_decay", setting);
    settings_ = tensor(settings, {weights_.size(), 2}).array();
    counts_ = float64_buffer({weights_.size()});
    states_.resize(weights_.size());
    claim(weights_);
    follow_device();
  }

  void step(const Gradients& gradients, const Tensor& loss_scale) {
    const NoGrad unrecorded;
    const Autocast off(DType::float32);
    const Device device = follow_device();
    poll_fault(device);
    check_step(rule.name, weights_, gradients);
    check_progress(device);
    Update update{.limit = rule.max_grad_value > 0 ? rule.max_grad_value : INFINITY};
    std::vector<bool> present(weights_.size());
    std::vector<UsedRows> tables;
    ShardedStep sharded;
    call::SumSquares squares;
    for (int i = 0; i < std::ssize(weights_); ++i) {
      const Tensor weight = weights_[i];
      const SparseRows* rows =
          rule.takes_rows && !sharding_of(i) ? gradients.find_rows(weight) : nullptr;
      const Tensor* gradient = rows == nullptr ? gradients.find(weight) : nullptr;
      present[i] = rows != nullptr || gradient != nullptr;
      if (rows != nullptr) {
        update.items.push_back(tables.emplace_back(*rows).take(item_for(i, {})));
        squares.arrays.push_back(tables.back().totals());
      } else if (gradient != nullptr && sharding_of(i)) {
        sharded.add(item_for(i, *gradient), sharding_of(i));
      } else if (gradient != nullptr) {
        squares.arrays.push_back(update.items.emplace_back(item_for(i, *gradient)).gradient);
      }
    }
    if (update.items.empty() && sharded.is_empty())
      fail(rule.name,
           ": none of its parameters has a gradient; were they used on the tape, and not frozen?");
    if (present != present_ || present_on_device_.device() != device) {
      present_on_device_ = tensor(present, device).array();
      present_ = present;
    }
    Tensor total(sum_squares(std::move(squares), device));
    if (!sharded.is_empty())
      total += Tensor(sharded.total(sum_squares({.arrays = sharded.gradients()}, device)));
    update.factors = advance(total.array(), loss_scale, presence_in(gradients));
    update.steps = steps.array();
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (present[i]) weights_[i].begin_update();
    }
    if (!update.items.empty()) rule.update(update);
    if (!sharded.is_empty()) sharded.run(rule, update);
    for (const UsedRows& table : tables) table.put_back();
  }

  void visit(nn::Visitor& v) {
    v.setting("optimizer", rule.name);
    v("steps", steps);
    v("gradient_norm", norm);
    v("counts", counts_);
    v("schedule", rule.schedule);
    for (size_t i = 0; i < weights_.size(); ++i) {
      v.refers_to(message("parameters.", i), weights_[i]);
      prepare(i);
      for (size_t k = 0; k < rule.state.size(); ++k)
        v(message(i, ".", rule.state[k]), states_[i][k]);
    }
  }

  Rule rule;
  Parameter steps = float64_buffer({}), norm = float64_buffer({});

 private:
  Device follow_device() {
    const Untraced now;
    const Device device = weights_[0].device();
    for (Parameter* buffer : {&steps, &norm, &counts_, &skipped_, &last_scale_, &alarm_})
      buffer->move_to(device);
    settings_ = settings_.to(device);
    return device;
  }

  // A rule that needs whole matrices is run whole on every rank.
  Sharding sharding_of(size_t i) const {
    return rule.takes_rows ? detail::Usage::of(weights_[i]).sharding : Sharding();
  }

  // State is made when it is first needed, and follows a parameter that has been moved or cast.
  void prepare(size_t i) {
    const Untraced now;
    const TensorOptions options{
        rule.bfloat16_state ? DType::bfloat16 : lane_of(weights_[i].dtype()), weights_[i].device()};
    while (states_[i].size() < rule.state.size()) {
      states_[i].push_back(
          Parameter::buffer(full({}, rule.initial_state, options).expand(weights_[i].shape())));
    }
    for (Parameter& state : states_[i]) {
      state.move_to(options.device);
      state.cast_to(options.dtype);
      if (const Sharding sharding = sharding_of(i)) detail::Usage::shard(state, sharding);
    }
  }

  Update::Item item_for(int column, const Tensor& gradient) {
    const Array& weight = weights_[column].array();
    check_same_device(rule.name, settings_, weight);
    prepare(column);
    Update::Item item{.weight = weight, .column = column};
    if (gradient.defined()) {
      check_same_device(rule.name, weight, gradient.array());
      if (gradient.shape() != weight.shape())
        fail(rule.name, ": a parameter of ", weight.shape(), " has a gradient of ",
             gradient.shape());
      item.gradient = gradient.array().to(weight.dtype()).contiguous();
      item.lowered = lowered_for_update(weight);
    }
    for (Parameter& state : states_[column]) item.state.push_back(state.begin_update());
    return item;
  }

  // Whether each weight has a gradient.
  Array presence_in(const Gradients& gradients) const {
    Array present = present_on_device_;
    for (int64_t i = 0; i < std::ssize(weights_); ++i) {
      const Tensor presence = gradients.presence(weights_[i]);
      if (!presence.defined()) continue;
      if (&present.buffer() == &present_on_device_.buffer()) present = present.clone();
      copy_into(present.select(0, i), presence.array());
    }
    return present;
  }

  // Raises a fault if too many steps in a row were skipped. It looks at the earlier steps alone, so
  // that in a graph nothing waits for it.
  void check_progress(Device device) {
    Map map(rule.name);
    const Expr skipped = map.read(skipped_.array());
    const Expr stuck = skipped >= most_skipped_steps;
    map.write(alarm_.begin_update().select(0, 0),
              stuck * static_cast<int64_t>(Fault::Kind::stated));
    map.write(skipped_.begin_update(), where(stuck, 0, skipped));
    map.run();
    dispatch(device, call::RaiseFault{alarm_.array(), too_many_skipped_steps()});
  }

  // A skip does not count while a falling loss scale may yet cure it. A scale that has fallen until
  // all gradients underflow has cured nothing.
  void count_skip(Map& map, const Expr& length, const Tensor& loss_scale) {
    constexpr double least_useful_scale = 0x1p-16;
    const Expr skipped = map.read(skipped_.array());
    Expr moves = length < INFINITY;
    Expr counts = 1;
    if (loss_scale.defined()) {
      const Expr scale = map.read(loss_scale.array());
      moves = moves & ((length > 0) | (scale >= 1) | (skipped == 0));
      counts = (scale >= map.read(last_scale_.array())) | (scale < least_useful_scale);
      map.write(last_scale_.begin_update(), scale);
    }
    map.write(skipped_.begin_update(), where(moves, 0, skipped + counts));
  }

  // Counts the step unless it is skipped, and returns `Update::factors`.
  Array advance(const Array& squares, const Tensor& loss_scale, const Array& present) {
    const Device device = squares.device();
    const Tensor scheduled =
        rule.schedule.is_always_one() ? Tensor() : rule.schedule(steps.value().clone());
    if (scheduled.rank() != 0)
      fail(rule.name, ": the schedule gives ", scheduled.shape(), ", not a scalar");
    const Array shared = Array::empty({int{Update::shared_rows}}, DType::float64, device);
    Map whole(rule.name);
    const Expr unscale =
        loss_scale.defined() ? 1 / whole.read(loss_scale.array()).to(DType::float64) : Expr(1);
    const Expr length = sqrt(whole.read(squares)) * unscale;
    const Expr healthy = (whole.read(fault_flag(device)) == 0) & (length < INFINITY);
    whole.write(shared.select(0, Update::applies), healthy);
    whole.write(shared.select(0, Update::gradient_scale),
                rule.max_grad_norm > 0 ? minimum(rule.max_grad_norm / (length + 1e-6), 1) * unscale
                                       : unscale);
    whole.write(norm.begin_update(), length);
    whole.write(steps.begin_update(), whole.read(steps.array()) + healthy);
    count_skip(whole, length, loss_scale);
    whole.run();

    Map each(rule.name);
    const Expr applies = each.read(shared.select(0, Update::applies)) * each.read(present);
    const Expr before = each.read(counts_.array());
    const Expr lr = each.read(settings_.select(1, 0));
    std::vector<Expr> rows =
        rule.factors(scheduled.defined() ? lr * each.read(scheduled.array()) : lr,
                     each.read(settings_.select(1, 1)), before + 1);
    rows.insert(rows.begin(), {applies, each.read(shared.select(0, Update::gradient_scale))});
    Array factors = Array::empty({rows.size(), weights_.size()}, DType::float64, device);
    for (int64_t i = 0; i < std::ssize(rows); ++i) each.write(factors.select(0, i), rows[i]);
    each.write(counts_.begin_update(), before + applies);
    each.run();
    return factors;
  }

  std::vector<Parameter> weights_;
  std::vector<std::vector<Parameter>> states_;  // of each weight
  Array settings_;                              // [weights, 2]: the rate and the weight decay
  Parameter counts_;                            // [weights]: the steps in which each had a gradient
  // These are not saved.
  Parameter skipped_ = float64_buffer({}), last_scale_ = float64_buffer({});
  Parameter alarm_ = Parameter::buffer(zeros({5}, {DType::int64}));  // the numbers of a `Fault`
  std::vector<bool> present_;
  Array present_on_device_;
};

Optimizer::Optimizer(const Groups& groups, Rule rule)
    : state_(std::make_unique<State>(groups, std::move(rule))) {}
Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::step(const Gradients& gradients) { state_->step(gradients, {}); }

void Optimizer::step(const Gradients& gradients, const Tensor& loss_scale) {
  if (loss_scale.rank() != 0)
    fail(state_->rule.name, ": the loss scale is ", loss_scale.shape(), ", not a scalar");
  state_->step(gradients, loss_scale);
}

Tensor Optimizer::steps() const { return state_->steps.value().clone(); }
Tensor Optimizer::gradient_norm() const { return state_->norm.value().clone(); }
Tensor Optimizer::learning_rate() const { return state_->rule.schedule(steps()) * state_->rule.lr; }
void Optimizer::visit(nn::Visitor& v) { state_->visit(v); }

}  // namespace reel::optim
