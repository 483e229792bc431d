#include <cmath>
#include <numbers>
#include <reel/autograd/distributions.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/elementwise/formula.hpp>
#include <reel/core/dispatch/fault.hpp>

namespace reel::distributions {
namespace {

const double log_root_two_pi = std::log(2 * std::numbers::pi) / 2;

// In at least float32, since logarithms of densities cancel.
Tensor widened(const Tensor& x) {
  return x.to(x.dtype() == DType::float64 ? x.dtype() : DType::float32);
}

std::vector<Tensor> broadcast_pair(const char* who, const Operand& a, const Operand& b) {
  if (a.is_number && b.is_number) fail(who, ": at least one parameter must be a tensor");
  const Tensor first = widened((a.is_number ? b : a).tensor),
               second = widened((b.is_number ? a : b).tensor);
  const Tensor model = first.dtype() == DType::float64 ? first : second;
  const Shape shape = broadcast(who, first.shape(), second.shape());
  return {a.like(model).expand(shape), b.like(model).expand(shape)};
}

Tensor positive(Tensor x, const char* message) {
  fail_if((~((x > 0) & (x < INFINITY))).array(), message);
  return x;
}

Shape joined(Shape samples, const Shape& batch) {
  for (const int64_t size : batch) samples.push_back(size);
  return samples;
}

// -p log p, which is 0 with a gradient of 0 where p is.
Tensor entropy_term(const Tensor& log_p) {
  return -exp(log_p) * where(log_p == -INFINITY, 0, log_p);
}

// Marsaglia and Tsang's method for a shape above 1. It accepts over 95% of its tries, so all of six
// fail once in 10^8 times, and then give about the mode. So the host need not wait.
Tensor gamma_above_one(const Tensor& shape) {
  const Tensor d = shape - 1.0 / 3, spread = rsqrt(9 * d);
  Tensor cube = ones_like(d);
  for (int attempt = 0; attempt < 6; ++attempt) {
    Map map("Gamma");
    const Expr x = map.read(randn_like(d).release()), t = x * map.read(spread.array());
    const Expr bound = x * x / 2 + map.read(d.array()) * (3 * log1p(t) - t * (3 + t * (3 + t)));
    const Expr is_taken = log(1 - map.read(rand_like(d).release())) < bound;
    cube = Tensor(map.result(
        where(is_taken, (1 + t) * (1 + t) * (1 + t), map.read(std::move(cube).release()))));
  }
  return d * cube;
}

// The logarithm of a sample at rate 1, which does not underflow. It is one of the next shape, times
// u^(1 / shape).
Tensor log_gamma_sample(const Tensor& shape) {
  const Tensor fixed = shape.detach();
  const Tensor sample = log(gamma_above_one(fixed + 1)) + log(1 - rand_like(fixed)) / fixed;
  return record("Gamma", sample.array(), {shape}, [fixed, sample](Backward& b) {
    Map map("Gamma");
    const Expr a = map.read(fixed.array()).to(DType::float64);
    const Expr logarithm = map.read(sample.array()).to(DType::float64), z = exp(logarithm);
    const Expr slope =
        where(logarithm < -100, (digamma(a + 1) - logarithm) / a, gamma_slope(z, a) / z);
    b.give(0, Tensor(map.result((map.read(b.upstream().array()) * slope).to(fixed.dtype()))));
  });
}

// Rounding must not leave a sample where its density is infinite.
Tensor inside(const Tensor& x, bool is_share) {
  const bool is_wide = x.dtype() == DType::float64;
  const Tensor above = clamp_min(x, is_wide ? 0x1p-1022 : 0x1p-126);
  return is_share ? clamp_max(above, 1 - (is_wide ? 0x1p-53 : 0x1p-24)) : above;
}

void check_classes(const Tensor& logits) {
  if (logits.rank() == 0 || logits.size(-1) == 0)
    fail("Categorical: ", logits.shape(), " has no classes on a last axis");
  fail_if((~isfinite(amax(logits.detach(), -1))).array(),
          "Categorical: a row has NaN, infinity, or no possible class");
}

Tensor log_beta(const Tensor& a) { return sum(lgamma(a), -1) - lgamma(sum(a, -1)); }

}  // namespace

Normal::Normal(const Operand& mean, const Operand& stddev) {
  const std::vector<Tensor> both = broadcast_pair("Normal", mean, stddev);
  mean_ = both[0];
  fail_if(isnan(mean_).array(), "Normal: a mean is NaN");
  stddev_ = positive(both[1], "Normal: a stddev is not positive and finite");
}

Tensor Normal::sample(const Shape& shape) const {
  return mean_ + stddev_ * randn(joined(shape, mean_.shape()), options_of(mean_));
}

Tensor Normal::log_prob(const Tensor& x) const {
  return -0.5 * square((x - mean_) / stddev_) - log(stddev_) - log_root_two_pi;
}

Tensor Normal::entropy() const { return log(stddev_) + (0.5 + log_root_two_pi); }

Tensor Normal::kl_divergence(const Normal& other) const {
  const Tensor ratio = stddev_ / other.stddev_;
  return 0.5 * (square(ratio) + square((mean_ - other.mean_) / other.stddev_) - 1) - log(ratio);
}

Bernoulli Bernoulli::from_logits(const Tensor& logits) {
  fail_if(isnan(logits).array(), "Bernoulli: a logit is NaN");
  return {logsigmoid(-widened(logits)), logsigmoid(widened(logits))};
}

Bernoulli Bernoulli::from_probs(const Tensor& probabilities) {
  const Tensor p = widened(probabilities);
  fail_if((~((p >= 0) & (p <= 1))).array(), "Bernoulli: a probability is not in [0, 1]");
  return {log1p(-p), log(p)};
}

Tensor Bernoulli::sample(const Shape& shape) const {
  return (rand(joined(shape, of_1_.shape()), options_of(of_1_)) < exp(of_1_)).to(of_1_.dtype());
}

Tensor Bernoulli::log_prob(const Tensor& x) const {
  const Tensor share = x.to(of_1_.dtype());
  return where((share < 0) | (share > 1), -INFINITY,
               formula::mul_or_zero(share, of_1_) + formula::mul_or_zero(1 - share, of_0_));
}

Tensor Bernoulli::entropy() const { return entropy_term(of_0_) + entropy_term(of_1_); }

Categorical Categorical::from_logits(const Tensor& logits) {
  check_classes(logits);
  return Categorical(log_softmax(widened(logits)));
}

Categorical Categorical::from_probs(const Tensor& probabilities) {
  fail_if((probabilities < 0).array(), "Categorical: a probability is negative");
  const Tensor p = widened(probabilities);
  check_classes(log(p.detach()));
  return Categorical(log(p) - log(sum(p, -1, true)));
}

Tensor Categorical::sample(const Shape& shape) const {
  const Shape batch = log_probs_.shape().part(0, log_probs_.rank() - 1);
  return multinomial(exp(log_probs_.detach()), checked_count("Categorical", shape),
                     {.replacement = true})
      .movedim(-1, 0)
      .reshape(joined(shape, batch));
}

Tensor Categorical::log_prob(const Tensor& x) const {
  const Tensor index = x.unsqueeze(-1);
  const Shape shape = broadcast("Categorical", log_probs_.shape(), index.shape());
  return detail::gather_for("Categorical", log_probs_.expand(shape), -1,
                            index.expand(shape.with(-1, 1)))
      .squeeze(-1);
}

Tensor Categorical::entropy() const { return sum(entropy_term(log_probs_), -1); }

Tensor Categorical::kl_divergence(const Categorical& other) const {
  const Tensor gap = where(log_probs_ == -INFINITY, 0, log_probs_ - other.log_probs_);
  return sum(where(gap == INFINITY, INFINITY, exp(log_probs_) * gap), -1);
}

Gamma::Gamma(const Operand& concentration, const Operand& rate) {
  const std::vector<Tensor> both = broadcast_pair("Gamma", concentration, rate);
  concentration_ = positive(both[0], "Gamma: a concentration is not positive and finite");
  rate_ = positive(both[1], "Gamma: a rate is not positive and finite");
}

Tensor Gamma::sample(const Shape& shape) const {
  return inside(exp(log_gamma_sample(concentration_.expand(joined(shape, rate_.shape())))) / rate_,
                false);
}

Tensor Gamma::log_prob(const Tensor& x) const {
  const Tensor& a = concentration_;
  return where(x < 0, -INFINITY, a * log(rate_) + xlogy(a - 1, x) - rate_ * x - lgamma(a));
}

Tensor Gamma::entropy() const {
  const Tensor& a = concentration_;
  return a - log(rate_) + lgamma(a) + (1 - a) * digamma(a);
}

Dirichlet::Dirichlet(const Tensor& concentration) : concentration_(widened(concentration)) {
  if (concentration.rank() == 0) fail("Dirichlet: the concentration needs an axis");
  positive(concentration_, "Dirichlet or Beta: a concentration is not positive and finite");
}

Tensor Dirichlet::sample(const Shape& shape) const {
  return inside(
      softmax(log_gamma_sample(concentration_.expand(joined(shape, concentration_.shape())))),
      true);
}

Tensor Dirichlet::log_prob(const Tensor& x) const {
  if (x.rank() == 0 || x.size(-1) != concentration_.size(-1))
    fail("Dirichlet: ", x.shape(), " does not end with its ", concentration_.size(-1), " shares");
  return where(any(x < 0, -1), -INFINITY,
               sum(xlogy(concentration_ - 1, x), -1) - log_beta(concentration_));
}

Tensor Dirichlet::entropy() const {
  const Tensor &a = concentration_, total = sum(a, -1);
  return log_beta(a) + (total - a.size(-1)) * digamma(total) - sum((a - 1) * digamma(a), -1);
}

Beta::Beta(const Operand& a, const Operand& b) : pair_(stack(broadcast_pair("Beta", a, b), -1)) {}
Tensor Beta::sample(const Shape& shape) const { return pair_.sample(shape).select(-1, 0); }
Tensor Beta::log_prob(const Tensor& x) const { return pair_.log_prob(stack({x, 1 - x}, -1)); }

}  // namespace reel::distributions
