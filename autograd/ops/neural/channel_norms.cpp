// Batch and group normalisation, in two passes each way: one adds up each channel, and the other
// scales and shifts it. Between them, small programs pool a group's channels. To batch
// normalisation, the batch is one sample, and each channel a group.
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/neural/fused_norms.hpp>
#include <reel/core/algorithms/reduce.hpp>
#include <reel/core/map.hpp>

namespace reel::detail {
namespace {

constexpr DType single = DType::float32;

// The elements over which each mean is taken.
struct Groups {
  const char* who;
  Shape shape;   // [samples, groups, channels in a group]
  Shape spread;  // the same elements, as they broadcast to the input
  Device device;
  Array live;  // broadcasts to the input; not defined if all positions are
  Operand count;

  Groups(const char* name, const Tensor& x, int64_t samples, int64_t groups, const Tensor& lengths)
      : who(name),
        shape{samples, groups, x.size(-1) / groups},
        spread(Dims::filled(x.rank(), 1).with(0, samples).with(-1, x.size(-1))),
        device(x.device()),
        count(x.numel() / samples / groups) {
    if (!lengths.defined()) return;
    const Tensor mask = live_positions(who, lengths, x.size(0), x.size(1));
    live = mask.array().reshape(Dims::filled(x.rank(), 1).with(0, x.size(0)).with(1, x.size(1)));
    const Tensor frames = sum(mask.reshape({samples, -1, 1}), 1, true);
    count = maximum(frames * (x.numel() / groups / mask.numel()), 1);
  }

  Array blank() const { return Array::empty(shape, single, device); }
  Array added_up(Map& map, const Expr& x) const {
    Array sums = blank();
    map.add_up(sums.reshape({shape[0], -1}), x);
    return sums;
  }
  Array pooled(const Array& x) const { return shape[2] > 1 ? reduce(Scalar::add, x, {2}) : x; }
  Expr of_channel(Map& map, const Array& x) const { return map.read(x.reshape(spread)); }
  Expr parameter(Map& map, const Tensor& x, double otherwise) const {
    return x.defined() ? map.read(x.array().reshape(shape.with(0, 1)))
                       : map.constant(otherwise, single);
  }
  Expr only_live(Map& map, const Expr& x) const {
    return live.defined() ? where(map.read(live), x, 0) : x;
  }
  Expr counted(Map& map) const {
    return count.is_number ? map.constant(count.number, DType::float64)
                           : map.read(count.tensor.array()).to(DType::float64);
  }
};

// Three positions of each sample that lie apart, each [samples, channels]. With lengths they are
// live, or else zeros; a batch has those of its longest sample.
std::array<Array, 3> three_positions(const Array& x, int64_t samples, const Tensor& lengths) {
  const Array rows = x.reshape({samples, -1, x.size(-1)});
  const int64_t count = rows.size(1);
  if (!lengths.defined())
    return {rows.select(1, 0), rows.select(1, count * 2 / 11), rows.select(1, count * 3 / 7)};
  const auto [length, sample] = max(lengths.to(DType::int64).reshape({samples, -1}), 1, true);
  const Tensor frames = sample * x.size(1) + floor_divide(arange(3, x.device()) * length, 3);
  const Tensor places = clamp(frames * (samples * count / x.size(0) / x.size(1)), 0, count - 1);
  const Tensor chosen =
      gather(Tensor(rows), 1, places.unsqueeze(2).expand({samples, 3, x.size(-1)}));
  const Array live = where(length.unsqueeze(2) > 0, chosen, 0).release();
  return {live.select(1, 0), live.select(1, 1), live.select(1, 2)};
}

// For each group, the median of those, so that one outlier is passed over.
Array typical_values(const Array& x, const Groups& over, const Tensor& lengths) {
  const std::array<Array, 3> three = three_positions(x, over.shape[0], lengths);
  Map map(over.who);
  const auto value = [&](int i) {
    const int64_t channel = (over.shape[2] - 1) * i / 2;
    return map.read(three[i].reshape(over.shape).slice(2, channel, channel + 1));
  };
  const Expr a = value(0);
  const Expr b = value(1);
  Array typical = over.blank();
  map.write(typical, maximum(minimum(a, b), minimum(maximum(a, b), value(2))));
  map.run();
  return typical;
}

// With d = x - mean and gain = weight * scale, y = (d - rest) * gain + bias, where `rest` is what
// the mean lost by being rounded. It is folded into `base`, so that no element pays for it.
struct Channels {
  Groups over;
  Array mean = over.blank(), rest = over.blank(), scale = over.blank();
  Array variance = over.blank();  // unbiased
  Array gain = over.blank(), base = over.blank();

  // The sums are taken about typical values, so that a large mean costs no accuracy.
  void measure(const Array& x, const Tensor& weight, const Tensor& bias,
               const NormalizationOptions& options) const {
    const Array centre = typical_values(x, over, options.lengths);
    Map all(over.who);
    const Expr d = over.only_live(all, all.read(x).to(single) - over.of_channel(all, centre));
    const Array sums = over.added_up(all, d);
    const Array squares = over.added_up(all, d * d);
    all.run();

    Map each(over.who);
    const Expr count = over.counted(each);
    const Expr shift = each.read(over.pooled(sums)) / count;
    const Expr biased = relu(each.read(over.pooled(squares)) / count - shift * shift);
    const Expr inverse = rsqrt(biased + options.eps);
    const Expr exact = each.read(centre) + shift;
    const Expr lost = exact - exact.to(single);
    const Expr factor = inverse * over.parameter(each, weight, 1);
    each.write(mean, exact);
    each.write(rest, lost);
    each.write(variance, where(count > 1, biased * count / (count - 1), INFINITY));
    each.write(scale, inverse);
    each.write(gain, factor);
    each.write(base, over.parameter(each, bias, 0) - lost * factor);
    each.run();
  }

  Tensor normalise(const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const NormalizationOptions& options) const {
    const Array values = x.array().contiguous();
    measure(values, weight, bias, options);
    Map map(over.who);
    Expr y = (map.read(values) - over.of_channel(map, mean)) * over.of_channel(map, gain) +
             over.of_channel(map, base);
    if (over.live.defined())
      y = where(map.read(over.live), y, bias.defined() ? map.read(bias.array()) : 0);
    return record(
        over.who, map.result(y.to(x.dtype())), {x, weight, bias},
        [*this](Backward& b) { give_gradients(b); }, Save::inputs);
  }

  // With u = (d - rest) * scale and g = dy * weight: dx = dy * gain + d * slope + offset, where
  // slope = -scale^2 * mean(g * u) and offset = -scale * mean(g) - rest * slope.
  void give_gradients(Backward& b) const {
    const Array x = b.input(0).array().contiguous();
    const Array dy = b.upstream().array();
    Map all(over.who);
    const Expr g = all.read(dy).to(single);
    const Array dbias = over.added_up(all, g);
    const Array sums = over.live.defined() ? over.added_up(all, over.only_live(all, g)) : dbias;
    const Array products =
        over.added_up(all, over.only_live(all, g * (all.read(x) - over.of_channel(all, mean))));
    all.run();

    const std::array shares{over.blank(), over.blank()};
    const Array dweight = over.blank();
    Map own(over.who);
    const Expr total = own.read(sums).to(DType::float64);
    const Expr of_weight = (own.read(products) - own.read(rest) * total) * own.read(scale);
    const Expr weight = over.parameter(own, b.input(1), 1);
    own.write(dweight, of_weight);
    own.write(shares[0], weight * total);
    own.write(shares[1], weight * of_weight);
    own.run();

    const Array slope = over.blank();
    const Array offset = over.blank();
    Map each(over.who);
    const Expr inverse = each.read(scale);
    const Expr share = -inverse / over.counted(each);
    const Expr steepness = share * inverse * each.read(over.pooled(shares[1]));
    each.write(slope, steepness);
    each.write(offset, share * each.read(over.pooled(shares[0])) - each.read(rest) * steepness);
    each.run();

    Map map(over.who);
    const Expr d = map.read(x) - over.of_channel(map, mean);
    const Expr dx = map.read(dy) * over.of_channel(map, gain) +
                    (d * over.of_channel(map, slope) + over.of_channel(map, offset));
    b.give(0, Tensor(map.result(over.only_live(map, dx).to(x.dtype()))));
    const Shape by_sample = over.shape[0] > 1 ? Shape{over.shape[0], -1} : Shape{-1};
    b.give(1, Tensor(dweight.reshape(by_sample)));
    b.give(2, Tensor(dbias.reshape(by_sample)));
  }
};

}  // namespace

BatchNormResult fused_batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                 const NormalizationOptions& options) {
  if (!may_fuse_norm(x, weight, bias)) return {};
  const Channels channels{{"batch_norm", x, 1, x.size(-1), options.lengths}};
  return {channels.normalise(x, weight, bias, options), Tensor(channels.mean.reshape({-1})),
          Tensor(channels.variance.reshape({-1}))};
}

Tensor fused_group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                        const NormalizationOptions& options) {
  constexpr int64_t most_samples = 65535;
  if (!may_fuse_norm(x, weight, bias) || x.numel() == x.size(0) * x.size(-1) ||
      x.size(0) > most_samples)
    return {};
  return Channels{{"group_norm", x, x.size(0), groups, options.lengths}}.normalise(x, weight, bias,
                                                                                   options);
}

}  // namespace reel::detail
