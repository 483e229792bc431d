#include <reel/core/arrays/lowered.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/optim/optimizers.hpp>
#include <reel/optim/rule.hpp>

namespace reel::optim {
namespace {

using Call = call::AdamW;

static_assert(int{Call::apply} == Update::applies &&
              int{Call::gradient_scale} == Update::gradient_scale &&
              int{Call::coupled_decay} == Update::shared_rows);

void update_composed(const Update& update, const Call& settings) {
  for (const Update::Item& item : update.items) {
    Pass p(update, item);
    const auto factor = [&](Call::Factor which) {
      return p.factor(int{which} - Update::shared_rows);
    };
    const Expr g = p.gradient() + factor(Call::coupled_decay) * p.weight();
    const Expr mean = p.state(0) + (1 - settings.beta1) * (g - p.state(0));
    const Expr square = p.state(1) + (1 - settings.beta2) * (g * g - p.state(1));
    p.set_state(0, mean);
    p.set_state(1, square);
    const Expr spread = sqrt(square * factor(Call::square_scale)) + settings.eps;
    p.set_weight(p.weight() * factor(Call::weight_scale) - factor(Call::step_size) * mean / spread);
    if (item.lowered.defined()) copy_into(item.lowered, item.weight);
  }
}

template <class Options>
Rule adam_rule(const char* name, const Options& options, bool decoupled) {
  Rule rule(name, options);
  rule.check("beta1", options.beta1, 1);
  rule.check("beta2", options.beta2, 1);
  rule.check("eps", options.eps);
  const Call settings{.beta1 = options.beta1, .beta2 = options.beta2, .eps = options.eps};
  rule.state = {"exp_avg", "exp_avg_sq"};
  rule.bfloat16_state = options.bfloat16_state;
  rule.factors = [=](const Expr& lr, const Expr& decay, const Expr& count) -> std::vector<Expr> {
    return {decoupled ? Expr(0) : decay, decoupled ? 1 - lr * decay : Expr(1),
            lr / (1 - pow(settings.beta1, count)), 1 / (1 - pow(settings.beta2, count))};
  };
  rule.takes_rows = true;
  rule.update = [settings, is_narrow = rule.bfloat16_state](const Update& update) {
    Call call = settings;
    call.factors = update.factors;
    call.limit = update.limit;
    for (const Update::Item& item : update.items)
      call.slots.push_back(
          {item.weight, item.gradient, item.state[0], item.state[1], item.column, item.lowered});
    if (!is_narrow && accepts(call.factors.device(), call)) {
      dispatch(call.factors.device(), call);
    } else {
      update_composed(update, settings);
    }
    for (const Update::Item& item : update.items) {
      if (item.lowered.defined()) finish_lowered_update(item.weight);
    }
  };
  return rule;
}

}  // namespace

Adam::Adam(const Groups& groups, const AdamOptions& options)
    : Optimizer(groups, adam_rule("Adam", options, false)) {}
AdamW::AdamW(const Groups& groups, const AdamWOptions& options)
    : Optimizer(groups, adam_rule("AdamW", options, true)) {}

}  // namespace reel::optim
