#include <cmath>
#include <reel/optim/rule.hpp>

namespace reel::optim {

Pass::Pass(const Update& update, const Update::Item& item)
    : update_(update),
      item_(item),
      weight_(map_.read(item.weight).to(lane_of(item.weight.dtype()))),
      applies_(row(Update::applies) != 0) {
  for (const Array& state : item.state) state_.push_back(map_.read(state).to(weight_.dtype()));
}

Expr Pass::row(int which) {
  return map_.read(update_.factors.select(0, which).select(0, item_.column)).to(weight_.dtype());
}

Expr Pass::gradient() {
  const Expr scaled = map_.read(item_.gradient) * row(Update::gradient_scale);
  return std::isinf(update_.limit) ? scaled
                                   : minimum(maximum(scaled, -update_.limit), update_.limit);
}

// It comes from the step, the weight and the element, so it needs no state of its own, and is the
// same on any device and any number of ranks. float32 holds it exactly.
Expr Pass::rounding_key(size_t which) {
  constexpr int64_t half = 1 << 23;
  if (!key_) {
    const Expr turn = map_.read(update_.steps).to(DType::int64) * 0x4f1bbd;
    const Expr place = map_.position() + (item_.first + int64_t{item_.column} * 0x35b7a1);
    key_ = ((place + turn) & (half - 1)).to(weight_.dtype());
  }
  return which % 2 == 0 ? *key_ : *key_ + half;
}

void Pass::set_state(size_t which, const Expr& value) {
  const Array& place = item_.state.at(which);
  const bool is_narrow = place.dtype() == DType::bfloat16;
  map_.write(place, where(applies_, is_narrow ? dither(value, rounding_key(which)) : value,
                          state_[which]));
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
