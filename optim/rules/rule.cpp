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

// A hash of the step, the weight and the element, so that it needs no state of its own, and is the
// same on any device and any number of ranks.
Expr Pass::noise(size_t which) {
  if (!hash_) {
    constexpr DType word = DType::int32;
    const Expr place = (map_.position() + item_.first).to(word);
    const Expr turn = map_.read(update_.steps).to(word) * 0x3779b1 + item_.column;
    const auto folded = [](const Expr& x) { return x ^ (shift_right(x, 15) & 0x1ffff); };
    hash_ =
        folded(folded(folded(place * 0x61c88647 + turn * 0x7feb352d) * 0x2c1b3c6d) * 0x297a2d39);
  }
  return (shift_right(*hash_, which % 2 * 16) & 0xffff).to(weight_.dtype()) * 0x1p-16;
}

void Pass::set_state(size_t which, const Expr& value) {
  const Array& place = item_.state.at(which);
  const bool is_narrow = place.dtype() == DType::bfloat16;
  map_.write(place,
             where(applies_, is_narrow ? dither(value, noise(which)) : value, state_[which]));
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
