#include <reel/autograd/ops/neural/fused_norms.hpp>
#include <reel/core/map.hpp>

namespace reel::detail {
namespace {

constexpr DType single = DType::float32;

Array as_rows(const Tensor& x) { return x.array().reshape({-1, x.size(-1)}); }

// Each has one value a row. The mean is a centre near it, and the rest.
struct Moments {
  const char* who;
  Array centre, rest, scale;

  // With u the normalised row and g = dy * weight: dx = scale * (g - mean(g) - u * mean(g * u)).
  void give_gradients(Backward& b) const {
    const Array x = as_rows(b.input(0));
    const double share = 1 / static_cast<double>(x.size(1));
    Map map(who);
    Expr unit = map.read(x).to(single);
    if (centre.defined()) unit = unit - map.read(centre) - map.read(rest);
    const Expr factor = map.read(scale);
    unit = unit * factor;
    const Expr dy = map.read(as_rows(b.upstream())).to(single);
    const Expr g = b.input(1).defined() ? dy * map.read(b.input(1).array()) : dy;
    const Expr centred = centre.defined() ? g - map.row_sum(g) * share : g;
    const Array dx = Array::empty(x.shape(), x.dtype(), x.device());
    map.write(dx, factor * (centred - unit * (map.row_sum(g * unit) * share)));
    std::array<Array, 3> sums;
    for (const int i : {1, 2}) {
      if (!b.wants(i)) continue;
      sums[i] = Array::empty({x.size(1)}, single, x.device());
      map.add_up(sums[i], i == 1 ? dy * unit : dy);
    }
    map.run();
    b.give(0, Tensor(dx.reshape(b.shape(0))));
    for (const int i : {1, 2}) b.give(i, Tensor(sums[i]));
  }
};

}  // namespace

Tensor fused_row_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                      bool centres, DType type) {
  if (!may_fuse_norm(x, weight, bias) || !Map::can_sum_rows(x.array())) return {};
  const Array rows = as_rows(x);
  const double share = 1 / static_cast<double>(rows.size(1));
  Moments moments{centres ? "layer_norm" : "rms_norm"};
  Map map(moments.who);
  const auto kept = [&](Array& place, const Expr& value) {
    place = Array::empty({rows.size(0), 1}, single, rows.device()).expand(rows.shape());
    map.write(place, value);
    return value;
  };
  Expr y = map.read(rows).to(single);
  if (centres) {
    // The first sum rounds at the size of x. The second finds what it lost: for a constant,
    // exactly.
    y = y - kept(moments.centre, map.row_sum(y * share));
    y = y - kept(moments.rest, (map.row_sum(y).to(DType::float64) * share).to(single));
  }
  y = y * kept(moments.scale, rsqrt(map.row_sum(y * y) * share + eps));
  if (weight.defined()) y = y * map.read(weight.array());
  if (bias.defined()) y = y + map.read(bias.array());
  const Array out = Array::empty(rows.shape(), type, rows.device());
  map.write(out, y);
  map.run();
  return record(
      moments.who, out.reshape(x.shape()), {x, weight, bias},
      [moments](Backward& b) { moments.give_gradients(b); }, Save::inputs);
}

}  // namespace reel::detail
