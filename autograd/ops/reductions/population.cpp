#include <algorithm>
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/reductions/population.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

// A constant near the mean. The first element serves if it is that near, as when all are equal.
Tensor centre_of(const Population& over, const Tensor& x) {
  Tensor mean = over.mean(x);
  if (x.numel() == 0) return mean;
  Array firsts = x.array();
  for (const int64_t axis : over.axes) firsts = firsts.slice(static_cast<int>(axis), 0, 1);
  Map map("centre");
  const Expr first = map.read(firsts);
  const Expr rough = map.read(std::move(mean).release());
  const Expr gap = abs(rough - first);
  return Tensor(map.result(where((gap < 1e-3 * abs(first)) | (gap == INFINITY), first, rough)));
}

}  // namespace

Population::Population(const char* who, const Tensor& x, const Dims& along, const Tensor& lengths)
    : axes(along) {
  int64_t all = 1;
  for (const int64_t axis : axes) all *= x.size(static_cast<int>(axis));
  count = std::max<int64_t>(all, 1);
  if (!lengths.defined()) return;
  const Shape shape = Dims::filled(x.rank(), 1).with(0, x.size(0)).with(1, x.size(1));
  live = detail::live_positions(who, lengths, x.size(0), x.size(1)).reshape(shape);
  count = maximum(sum(live, axes, true) *
                      (all / std::max<int64_t>(axes[0] == 0 ? shape.product() : shape[1], 1)),
                  1);
}

Tensor Population::only_live(Tensor x) const {
  return live.defined() ? where(live, std::move(x), 0) : x;
}

Tensor Population::mean(const Tensor& x) const { return sum(x, axes, true) / count; }

// A sum rounds at the size of its terms, so the mean is taken of what a rough centre leaves.
Population::Centred Population::centred(Tensor x, bool holds_mean) const {
  const Tensor centre = centre_of(*this, x.detach());
  x = only_live(std::move(x) - centre);
  const Tensor rest = mean(holds_mean ? x.detach() : x);
  return {only_live(std::move(x) - rest), centre + rest};
}

}  // namespace reel
