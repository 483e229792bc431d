#include <numbers>
#include <reel/autograd/operations.hpp>
#include <reel/core/dispatch/fault.hpp>
#include <reel/core/map.hpp>
#include <reel/core/random.hpp>

namespace reel {
namespace {

// In the lane type of `options`, with every bit of its fraction random.
Expr read_uniform(const char* who, Map& map, const Shape& shape, TensorOptions options) {
  if (!is_floating(options.dtype)) fail(who, ": the type must be floating, not ", options.dtype);
  if (options.dtype != DType::float64) return map.read(random_uniform(shape, options.device));
  return shift_right(map.read(random_bits(shape, options.device)), 11).to(DType::float64) * 0x1p-53;
}

}  // namespace

Tensor rand(const Shape& shape, TensorOptions options) {
  if (options.dtype == DType::float32) return Tensor(random_uniform(shape, options.device));
  Map map("rand");
  const Expr uniform = read_uniform("rand", map, shape, options);
  if (options.dtype == DType::float64) return Tensor(map.result(uniform));
  // Rounding to 16 bits would give 1 now and then.
  const double below_one = 1 - (options.dtype == DType::float16 ? 0x1p-11 : 0x1p-8);
  return Tensor(map.result(minimum(uniform, below_one).to(options.dtype)));
}

Tensor randn(const Shape& shape, TensorOptions options) {
  Map map("randn");  // Box and Muller's transform
  const Expr radius = sqrt(-2 * log(1 - read_uniform("randn", map, shape, options)));
  const Expr angle = 2 * std::numbers::pi * read_uniform("randn", map, shape, options);
  return Tensor(map.result((radius * cos(angle)).to(options.dtype)));
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, Device device) {
  if (low >= high) fail("randint: the range ", low, " to ", high, " is empty");
  const uint64_t count = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  Map map("randint");
  const Expr offset = fmod(map.read(random_bits(shape, device)), count);
  return Tensor(map.result((offset + static_cast<uint64_t>(low)).to(DType::int64)));
}

Tensor randperm(int64_t count, Device device) {
  return argsort(Tensor(random_bits({count}, device)));
}

Tensor bernoulli(const Tensor& probabilities) {
  const Tensor p = probabilities.detach();
  fail_if((~((p >= 0) & (p <= 1))).array(), "bernoulli: a probability is not in [0, 1]");
  return rand(p.shape(), {promote(p.dtype(), DType::float32), p.device()}) < p;
}

Tensor multinomial(const Tensor& weights, int64_t count, const MultinomialOptions& options) {
  if (weights.rank() == 0 || weights.size(-1) == 0 || count < 0 ||
      (!options.replacement && count > weights.size(-1))) {
    fail("multinomial: cannot draw ", count, " from the last axis of ", weights.shape());
  }
  const Tensor w = weights.detach().to(DType::float64);
  Map map("multinomial");
  const Expr given = map.read(w.array());
  fail_if(map.result(~((given >= 0) & (given < INFINITY))),
          "multinomial: a weight is negative or not finite");
  if (!options.replacement) {
    fail_if((count_nonzero(w, -1) < count).array(),
            "multinomial: too few of a row's weights are above 0");
    // A race in which each position takes an exponential time at the rate of its weight.
    return topk(where(w > 0, log(w) - log(-log1p(-rand_like(w))), log(w)), count).indices;
  }
  const Tensor ends = cumsum(w, -1), totals = ends.slice(-1, -1);
  fail_if(((totals == 0) | (totals == INFINITY)).array(),
          "multinomial: too few of a row's weights are above 0, or their sum overflows");
  const Tensor points = rand(w.shape().with(w.rank() - 1, count), options_of(w)) * totals;
  // A point may round up to the total, where only weights of 0 are left.
  return searchsorted(ends, where(points < totals, points, 0), {.right = true});
}

}  // namespace reel
