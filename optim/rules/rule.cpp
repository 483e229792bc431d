#include <cmath>
#include <reel/optim/rule.hpp>

namespace reel::optim {

Pass::Pass(const Update& update, const Update::Item& item)
    : update_(update),
      item_(item),
      weight_(map_.read(item.weight).to(lane_of(item.weight.dtype()))),
      applies_(row(Update::applies) != 0) {
  for (const Array& state : item.state) state_.push_back(map_.read(state));
}

Expr Pass::row(int which) {
  return map_.read(update_.factors.select(0, which).select(0, item_.column)).to(weight_.dtype());
}

Expr Pass::gradient() {
  const Expr scaled = map_.read(item_.gradient) * row(Update::gradient_scale);
  return std::isinf(update_.limit) ? scaled
                                   : minimum(maximum(scaled, -update_.limit), update_.limit);
}

void Pass::set_state(size_t which, const Expr& value) {
  map_.write(item_.state.at(which), where(applies_, value, state_[which]));
}

void Pass::set_weight(const Expr& value) {
  map_.write(item_.weight, where(applies_, value, weight_));
  map_.run();
}

void Rule::check(const char* option, double value, double limit) const {
  if (!(value >= 0 && value < limit))
    fail(name, ": ", option, " is ", value, ", not in [0, ", limit, ")");
}

void Rule::set_pass(const std::function<void(Pass&)>& pass) {
  takes_rows = true;
  update = [pass](const Update& work) {
    for (const Update::Item& item : work.items) {
      Pass each(work, item);
      pass(each);
    }
  };
}

}  // namespace reel::optim
