// How an optimizer, ours or a user's, says what it does to a parameter.
#pragma once

#include <reel/core/map.hpp>
#include <reel/optim/optimizer.hpp>

namespace reel::optim {

/// One step's work.
struct Update {
  struct Item {
    Array weight, gradient;  // contiguous, and of one type
    std::vector<Array> state;
    int column;     // its own in `factors`
    Array lowered;  // the weight's 16-bit copy, if it has a current one. A rule need not write it.
    int64_t first = 0;  // of a rank's shard of a weight: its place in the whole
  };
  /// The rows of `factors`. The rule's own follow.
  enum Row { applies, gradient_scale, shared_rows };

  std::vector<Item> items;
  Array factors;  // float64 [rows, parameters]
  double limit;   // on the size of an element of a scaled gradient
  Array steps;    // float64 []: this one included
};

/// One element-wise pass over an item, in its weight's lane type. In a step that is skipped, what
/// is set keeps its value.
class REEL_API Pass {
 public:
  Pass(const Update& update, const Update::Item& item);

  const Expr& weight() const { return weight_; }
  /// Unscaled and clipped.
  Expr gradient();
  const Expr& state(size_t which) const { return state_.at(which); }
  /// One of those that `Rule::factors` gave.
  Expr factor(int which) { return row(Update::shared_rows + which); }

  void set_state(size_t which, const Expr& value);
  /// Runs the pass.
  void set_weight(const Expr& value);

  Map& map() { return map_; }

 private:
  Expr row(int which);
  Expr rounding_key(size_t which);

  const Update& update_;
  const Update::Item& item_;
  Map map_{"optimizer"};
  Expr weight_, applies_;
  std::vector<Expr> state_;
  std::optional<Expr> key_;
};

struct REEL_API Rule {
  /// Takes the options that every optimizer has.
  template <class Options>
  Rule(const char* optimizer, const Options& options)
      : name(optimizer),
        lr(options.lr),
        weight_decay(options.weight_decay),
        max_grad_norm(options.max_grad_norm),
        max_grad_value(options.max_grad_value),
        schedule(options.schedule) {}

  /// Throws unless the option is in [0, limit).
  void check(const char* option, double value, double limit = __builtin_inf()) const;
  /// Makes `update` one `Pass` for each item.
  void set_pass(const std::function<void(Pass&)>& pass);

  const char* name;
  double lr, weight_decay, max_grad_norm, max_grad_value;
  Schedule schedule;

  /// The names of the arrays that it keeps for each parameter, and the value at which they start.
  std::vector<const char*> state;
  double initial_state = 0;
  /// Otherwise it has the lane type of its weight. `Pass` rounds it stochastically.
  bool bfloat16_state = false;
  /// What is the same for all elements of a parameter, from its scheduled rate, its weight decay
  /// and its own number of steps, this one included.
  std::function<std::vector<Expr>(const Expr& lr, const Expr& weight_decay, const Expr& count)>
      factors;
  std::function<void(const Update&)> update;
  /// Whether `update` may be given only some elements of a weight, as after `set_pass`.
  bool takes_rows = false;
};

}  // namespace reel::optim
