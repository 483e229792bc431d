#include <numbers>
#include <reel/core/map.hpp>

#include "support/test.hpp"

using namespace test;
using namespace distributions;

namespace {

constexpr int64_t draws = 100'000;

// The entropy is the mean surprise of the samples, which ties the three functions together.
template <class Distribution>
Tensor checked_samples(const Distribution& d) {
  manual_seed(1);
  Tensor x = d.sample({draws});
  CHECK(close(-mean(d.log_prob(x), 0), values_of(d.entropy()), 0.03));
  return x;
}

}  // namespace

TEST_CASE("the normal distribution") {
  const Normal normal(make({1, -2}), 3);
  const Tensor x = checked_samples(normal);
  CHECK(close(mean(x, 0), {1, -2}, 0.04));
  CHECK(close(stddev(x, 0), {3, 3}, 0.01));
  CHECK(close(exp(normal.log_prob(make({1, 1}))), {0.13298076, 0.08065691}, 1e-6));
  const Normal other(0, make({2}));
  CHECK(close(normal.kl_divergence(other),
              values_of(mean(normal.log_prob(x) - other.log_prob(x), 0)), 0.02));
  CHECK(
      close(gradient_of([](const Tensor& s) { return mean(square(Normal(0, s).sample({draws}))); },
                        make({2})),
            {4}, 0.02));
  CHECK(throws([] { Normal(0, make({0})); }, "a stddev is not positive"));
  CHECK(throws([] { Normal(make({0, not_a_number}), 1); }, "a mean is NaN"));
}

TEST_CASE("the Bernoulli and categorical distributions, with impossible outcomes") {
  CHECK(
      close(mean(checked_samples(Bernoulli::from_probs(make({0, 0.3, 1}))), 0), {0, 0.3, 1}, 0.01));
  CHECK(close(Bernoulli::from_logits(make({0, -200, inf, 0})).log_prob(make({1, 1, 0, 2})),
              {-std::numbers::ln2, -200, -inf, -inf}, 1e-6));
  const Categorical dice = Categorical::from_probs(make({1, 0, 3, 2, 2, 4}, {2, 3}));
  CHECK(close(mean(one_hot(checked_samples(dice), 3), 0), {0.25, 0, 0.75, 0.25, 0.25, 0.5}, 0.01));
  CHECK(dice.sample().shape() == Shape{2});
  CHECK(close(dice.kl_divergence(Categorical::from_logits(make({0, 0, 0}))),
              values_of(std::log(3) - dice.entropy()), 1e-6));
  const auto entropy = [](const Tensor& logits) {
    return Categorical::from_logits(logits).entropy();
  };
  CHECK(close(gradient_of(entropy, make({1, -inf, 1})), {0, 0, 0}, 1e-6));
  CHECK(throws([&] { dice.log_prob(integers({3})); }, "index 3 is out of range"));
  CHECK(throws([] { Categorical::from_probs(make({0, 0})); }, "no possible class"));
  const auto grey = [](const Tensor& x) { return Bernoulli::from_logits(x).log_prob(make({0.3})); };
  CHECK(close(grey(make({0})), {-std::numbers::ln2}, 1e-6));
  CHECK(close(gradient_of(grey, make({0})), {0.3 - 0.5}, 1e-6));
  const auto first = [](const Tensor& p) {
    return Categorical::from_probs(p).log_prob(integers({0}));
  };
  CHECK(close(gradient_of(first, make({0.5, 0.5, 0})), {1, -1, -1}, 1e-6));
  CHECK(close(Categorical::from_logits(make({0, -200}))
                  .kl_divergence(Categorical::from_logits(make({0, -inf}))),
              {inf}));
  CHECK(throws([] { Dirichlet(make({1, 1, 1})).log_prob(make({1})); }, "its 3 shares"));
}

TEST_CASE("the gamma distribution, and the gradient of its samples") {
  for (const DType type : {DType::float32, DType::float64}) {
    const Values shapes{0.3, 1, 7.5, 3000};
    const Tensor a = make(shapes, {4}, type), x = checked_samples(Gamma(a, 2));
    CHECK(close(mean(x, 0) * 2 / a, {1, 1, 1, 1}, 0.02));
    CHECK(close(var(x, 0) * 4 / a, {1, 1, 1, 1}, 0.05));
    CHECK(close(mean(x.select(1, 1) > 1), {std::exp(-2)}, 0.005));
    // The mean square at rate 1 is a (a + 1).
    const auto squares = [](const Tensor& at) {
      return mean(square(Gamma(at, 1).sample({draws})), 0);
    };
    CHECK(close(gradient_of(squares, a), values_of(2 * a + 1), 0.04));
  }
  CHECK(close(Gamma(make({3, 1, 3}), 2).log_prob(make({1, 0, -1})),
              {std::log(4) - 2, std::numbers::ln2, -inf}, 1e-6));
}

TEST_CASE("the beta and Dirichlet distributions, also where gamma samples underflow") {
  CHECK(close(mean(checked_samples(Beta(make({2, 0.7}), 3)), 0), {0.4, 0.7 / 3.7}, 0.005));
  CHECK(close(exp(Beta(make({2}), 3).log_prob(make({0.5, 1.5}))), {1.5, 0}, 1e-5));
  CHECK(close(mean(checked_samples(Dirichlet(make({1, 2, 5}))), 0), {0.125, 0.25, 0.625}, 0.005));
  CHECK(close(mean(Dirichlet(make({1e-4, 3e-4})).sample({draws}), 0), {0.25, 0.75}, 0.01));
  auto step = compile([](const Tensor& a) {
    return gradient_of([](const Tensor& at) { return mean(Beta(at, 3).sample({draws})); }, a);
  });
  for (const double a : {1.0, 2.0}) CHECK(close(step(make({a})), {3 / (a + 3) / (a + 3)}, 0.003));
}

// For a shape of 1 it is exp(z) E1(z) + log(z) + Euler's constant.
TEST_CASE("the slope of a gamma sample, in both types") {
  for (const DType type : {DType::float32, DType::float64}) {
    Map map("slope");
    const Expr one = map.read(make({1}, {1}, type).array());
    CHECK(close(Tensor(map.result(gamma_slope(one, one))), {0.596347362 + 0.577215665}, 1e-6));
  }
}
