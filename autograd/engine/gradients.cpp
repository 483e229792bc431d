#include <algorithm>
#include <reel/autograd/arithmetic.hpp>
#include <reel/autograd/creation.hpp>
#include <reel/autograd/engine/tape_storage.hpp>
#include <reel/autograd/tape.hpp>

namespace reel {

const Tensor& Gradients::Item::dense() const {
  if (!gradient.defined() && rows.defined()) gradient = rows.dense();
  return gradient;
}

void Gradients::Item::add(const SparseRows& more) {
  if (gradient.defined() && !rows.defined()) {
    gradient = more.dense(std::move(gradient));
  } else {
    gradient = {};
    rows += more;
  }
}

const Gradients::Item* Gradients::find_item(const Tensor& x) const {
  const auto item = std::ranges::lower_bound(items_, x.link(), {}, &Item::link);
  return item != items_.end() && item->link == x.link() ? &*item : nullptr;
}

const Tensor* Gradients::find(const Tensor& x) const {
  const Item* item = find_item(x);
  return item != nullptr && item->exists() ? &item->dense() : nullptr;
}

const SparseRows* Gradients::find_rows(const Tensor& x) const {
  const Item* item = find_item(x);
  return item != nullptr && item->rows.defined() ? &item->rows : nullptr;
}

Tensor Gradients::operator[](const Tensor& x) const {
  if (const Tensor* gradient = find(x)) return *gradient;
  const uint64_t source = x.link().source;
  if (source != Link::parameter && source != Link::frozen && find_item(x) == nullptr) {
    fail("gradients: the tensor of shape ", x.shape(),
         " is not a Parameter and was not watched; use x = tape.watch(x) before computing with it");
  }
  return on_tape(zeros_like(x));
}

Gradients::Item& Gradients::item_for(Link link) {
  const auto item = std::ranges::lower_bound(items_, link, {}, &Item::link);
  return item != items_.end() && item->link == link ? *item : *items_.insert(item, {link});
}

void Gradients::set(const Tensor& x, Tensor gradient, Tensor presence) {
  if (x.link().source == Link::constant)
    fail("gradients: the tensor of shape ", x.shape(), " is not a Parameter and was not watched");
  if (!gradient.defined() || gradient.shape() != x.shape() || presence.rank() != 0) {
    fail("gradients: a tensor of ", x.shape(), " cannot have a gradient of ", gradient.shape(),
         presence.defined() ? message(" with a presence of ", presence.shape()) : "");
  }
  item_for(x.link()) = {x.link(), std::move(gradient), std::move(presence)};
}

Tensor Gradients::presence(const Tensor& x) const {
  const Item* item = find_item(x);
  return item != nullptr ? item->presence : Tensor();
}

Gradients& Gradients::operator+=(const Gradients& more) {
  Gradients merged = *this;
  for (const Item& added : more.items_) {
    Item& item = merged.item_for(added.link);
    if (!item.exists()) {
      item = added;
    } else if (added.exists()) {
      if (added.rows.defined()) {
        item.add(added.rows);
      } else {
        item.gradient = item.dense() + added.gradient;
        item.rows = {};
      }
      item.presence = item.presence.defined() && added.presence.defined()
                          ? abs(item.presence) + abs(added.presence)
                          : Tensor();
    }
  }
  return *this = std::move(merged);
}

Gradients& Gradients::operator*=(const Operand& factor) {
  if (factor.tensor.rank() != 0)
    fail("gradients: the factor is ", factor.tensor.shape(), ", not a scalar");
  for (Item& item : items_) {
    if (item.rows.defined()) item.gradient = {};
    Tensor& x = item.rows.defined() ? item.rows.values : item.gradient;
    if (!x.defined()) continue;
    x = factor.is_number ? x * factor : (x * factor.tensor.to(lane_of(x.dtype()))).to(x.dtype());
  }
  return *this;
}

Gradients& Gradients::operator/=(const Operand& divisor) {
  return *this *= divisor.is_number ? Operand(1 / divisor.number.value()) : 1 / divisor;
}

void Gradients::transform(const std::function<Tensor(Tensor)>& change) {
  for (Item& item : items_) {
    if (item.exists()) item.gradient = change(item.dense());
    item.rows = {};
  }
}

}  // namespace reel
