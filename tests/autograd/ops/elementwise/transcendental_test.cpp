#include "support/rows.hpp"

using namespace test;

namespace {

// Within four units in the last place of float32, at many points of each binade from 2^low to
// 2^high.
void check_accuracy(Tensor (*op)(Tensor), double (*reference)(double), int low, int high,
                    double least) {
  Values x;
  for (int i = low * 997; i < high * 997; ++i) {
    const auto size = static_cast<float>(std::exp2(i / 997.0));
    x.push_back(size);
    if (-size > least) x.push_back(-size);
  }
  Values ratios = values_of(op(make(x)));
  for (size_t i = 0; i < x.size(); ++i)
    ratios[i] = reference(x[i]) == 0 ? 1 + ratios[i] : ratios[i] / reference(x[i]);
  CHECK(close(ratios, Values(x.size(), 1), 0x1p-21));
}

constexpr Row within_one{.takes = Takes::floats, .low = -0.9, .high = 0.9};

}  // namespace

TEST_CASE("exp") { check_unary(reel::exp, std::exp, real); }
TEST_CASE("exp2") { check_unary(reel::exp2, std::exp2, real); }
TEST_CASE("expm1") { check_unary(reel::expm1, std::expm1, real); }
TEST_CASE("sin") { check_unary(reel::sin, std::sin, real); }
TEST_CASE("cos") { check_unary(reel::cos, std::cos, real); }
TEST_CASE("atan") { check_unary(reel::atan, std::atan, real); }
TEST_CASE("sinh") { check_unary(reel::sinh, std::sinh, real); }
TEST_CASE("cosh") { check_unary(reel::cosh, std::cosh, real); }
TEST_CASE("tanh") { check_unary(reel::tanh, std::tanh, real); }
TEST_CASE("asinh") { check_unary(reel::asinh, std::asinh, real); }
TEST_CASE("erf") { check_unary(reel::erf, std::erf, real); }
TEST_CASE("erfc") { check_unary(reel::erfc, std::erfc, real); }
TEST_CASE("log") { check_unary(reel::log, std::log, positive_real); }
TEST_CASE("log2") { check_unary(reel::log2, std::log2, positive_real); }
TEST_CASE("log10") { check_unary(reel::log10, std::log10, positive_real); }
TEST_CASE("log1p") { check_unary(reel::log1p, std::log1p, positive_real); }
TEST_CASE("sqrt") { check_unary(reel::sqrt, std::sqrt, positive_real); }
TEST_CASE("rsqrt") {
  check_unary(reel::rsqrt, [](double x) -> double { return std::pow(x, -0.5); }, positive_real);
}
TEST_CASE("tan") { check_unary(reel::tan, std::tan, within_one); }
TEST_CASE("asin") { check_unary(reel::asin, std::asin, within_one); }
TEST_CASE("acos") { check_unary(reel::acos, std::acos, within_one); }
TEST_CASE("atanh") { check_unary(reel::atanh, std::atanh, within_one); }
TEST_CASE("acosh") {
  check_unary(reel::acosh, std::acosh, {.gives = Gives::floating, .low = 1.25});
}
TEST_CASE("atan2") { check_binary(reel::atan2, std::atan2, real); }
TEST_CASE("logaddexp") {
  check_binary(
      reel::logaddexp,
      [](double a, double b) -> double { return std::log(std::exp(a) + std::exp(b)); }, real);
}

TEST_CASE("logit") {
  check_unary([](Tensor x) { return logit(Tensor(std::move(x))); },
              [](double x) { return 2 * std::atanh(2 * x - 1); },
              {Takes::floats, Gives::same, 0.1, 0.9});
}

TEST_CASE("xlogy") {
  check_pair([](const Tensor& a, const Tensor& b) { return xlogy(a, b); },
             [](double a, double b) { return a * std::log(b); }, positive_real);
  const auto entropy = [](const Tensor& x) { return xlogy(x, x); };
  CHECK(close(entropy(make({0, 1})), {0, 0}));
  CHECK(close(gradient_of(entropy, make({0, 1})), {0, 1}));
}

TEST_CASE("exp is within two units in the last place, over its whole range") {
  Values x;
  for (int i = -87 * 128; i <= 88 * 128; ++i) x.push_back(i / 128.0);
  Values ratios = values_of(exp(make(x)));
  for (size_t i = 0; i < x.size(); ++i) ratios[i] /= std::exp(x[i]);
  CHECK(close(ratios, Values(x.size(), 1), 0x1p-22));
  CHECK(close(exp(make({-inf, -1e30, -200, 0, 89, 1e30, inf, not_a_number})),
              {0, 0, 0, 1, inf, inf, inf, not_a_number}));
}

TEST_CASE("the other vectorised functions are accurate over their whole range") {
  check_accuracy(reel::log, std::log, -140, 127, 0);
  check_accuracy(reel::log1p, std::log1p, -40, 40, -1);
  check_accuracy(reel::expm1, std::expm1, -40, 6, -inf);
  check_accuracy(reel::tanh, std::tanh, -40, 8, -inf);
  check_accuracy(reel::erf, std::erf, -40, 8, -inf);
  const Tensor edges = make({-inf, -1, 0, inf, not_a_number});
  CHECK(close(log(edges), {not_a_number, not_a_number, -inf, inf, not_a_number}));
  CHECK(close(log1p(edges), {not_a_number, -inf, 0, inf, not_a_number}));
  CHECK(close(expm1(edges), {-1, std::expm1(-1), 0, inf, not_a_number}, 1e-6));
  CHECK(close(tanh(edges), {-1, std::tanh(-1), 0, 1, not_a_number}, 1e-6));
  CHECK(close(erf(edges), {-1, std::erf(-1), 0, 1, not_a_number}, 1e-6));
}

TEST_CASE("sin, cos and tan are accurate over their whole range, and next to their zeros") {
  check_accuracy(reel::sin, std::sin, -40, 127, -inf);
  check_accuracy(reel::cos, std::cos, -40, 127, -inf);
  check_accuracy(reel::tan, std::tan, -40, 127, -inf);
  for (const double x : {0x1.921fb6p1, 0x1.f9cbe2p8, 0x1.47d0fep35, 0x1.f37c8ap96}) {
    CHECK(close(sin(make({x})) / std::sin(x), {1}, 0x1p-21));
    CHECK(close(cos(make({x / 2})) / std::cos(x / 2), {1}, 0x1p-21));
  }
  const Tensor edges = make({-inf, 0, not_a_number});
  CHECK(close(sin(edges), {not_a_number, 0, not_a_number}));
  CHECK(close(cos(edges), {not_a_number, 1, not_a_number}));
  CHECK(close(1 / sin(make({-0.0})), {-inf}));
}

TEST_CASE("exp2, log2 and log10 are accurate, and exact at powers of their bases") {
  check_accuracy(reel::exp2, std::exp2, -40, 6, -inf);
  check_accuracy(reel::log2, std::log2, -140, 127, 0);
  check_accuracy(reel::log10, std::log10, -140, 127, 0);
  CHECK(close(exp2(make({-inf, -200, 10, 128, not_a_number})), {0, 0, 1024, inf, not_a_number}));
  CHECK(close(log2(make({-1, 0, 0x1p-140, 1024, inf})), {not_a_number, -inf, -140, 10, inf}));
  CHECK(close(log10(make({0, 1, 10, inf})), {-inf, 0, 1, inf}));
}

TEST_CASE("logaddexp at ties and infinities") {
  const Tensor other = make({-inf, 3, -inf, 0});
  const auto f = [&](const Tensor& x) { return logaddexp(x, other); };
  const Tensor x = make({-inf, 3, 1, -inf});
  CHECK(close(f(x), {-inf, 3 + std::log(2), 1, 0}, 1e-6));
  CHECK(close(gradient_of(f, x), {0.5, 0.5, 1, 0}));
  CHECK(close(gradient_of([&](const Tensor& y) { return gradient_of(f, y); }, x), {0, 0.25, 0, 0}));
}
