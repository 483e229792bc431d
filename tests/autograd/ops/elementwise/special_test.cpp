#include <numbers>

#include "support/rows.hpp"

using namespace test;
using std::numbers::pi;

namespace {

constexpr Row within_one{.takes = Takes::floats, .low = -0.9, .high = 0.9};

// By Bessel's integral, on which the midpoint rule converges at once.
template <int Order>
double bessel(double x) {
  double total = 0;
  for (int i = 0; i < 128; ++i)
    total += std::exp(x * std::cos((i + 0.5) * pi / 128)) * std::cos(Order * (i + 0.5) * pi / 128);
  return total / 128;
}

double inverse_of_erf(double x) {
  double low = -7, high = 7;
  for (int i = 0; i < 70; ++i)
    (std::erfc((low + high) / 2) > 1 - x ? low : high) = (low + high) / 2;
  return low;
}

double slope_of_lgamma(double x) {
  const long double h = 1e-4L * std::min<long double>(std::abs(x > 0 ? x : x - std::round(x)), 1e6);
  const auto gap = [&](long double k) { return std::lgamma(x + k * h) - std::lgamma(x - k * h); };
  return static_cast<double>((8 * gap(1) - gap(2)) / (12 * h));
}

void check_range(Unary op, double (*reference)(double), const Values& x) {
  for (const DType type : {DType::float32, DType::float64}) {
    const Tensor given = make(x, {x.size()}, type);
    Values expected = values_of(given);
    for (double& value : expected) value = reference(value);
    CHECK(close(op(given), expected, type == DType::float32 ? 3e-6 : 1e-11));
  }
}

}  // namespace

TEST_CASE("lgamma and digamma") {
  check_unary(reel::lgamma, std::lgamma, positive_real);
  check_unary(reel::digamma, slope_of_lgamma, positive_real);
  const Values x{1e-20, 0.49, 1.5,   2.51, 7.6,   8.01,  33,
                 1e7,   1e30, -1e-5, -0.5, -3.25, -17.9, -1000.5};
  check_range(reel::lgamma, std::lgamma, x);
  check_range(reel::digamma, slope_of_lgamma, {1e-6, 0.49, 7.6, 33, 1e5, -0.5, -3.25, -17.875});
  CHECK(close(lgamma(make({0, -3, 1, 2, inf, not_a_number})), {inf, inf, 0, 0, inf, not_a_number}));
  CHECK(close(digamma(make({0, -3, inf})), {-inf, not_a_number, inf}));
  CHECK(close(gradient_of(reel::digamma, make({1, 0.5, -0.5})),
              {pi * pi / 6, pi * pi / 2, pi * pi / 2 + 4}, 1e-6));
}

TEST_CASE("erfinv") {
  check_unary(reel::erfinv, inverse_of_erf, within_one);
  check_range(reel::erfinv, inverse_of_erf, {0.99, -0.996, 0.997, 0.9999, 1 - 0x1p-24});
  CHECK(close(erfinv(make({1, -1, 1.5, 0})), {inf, -inf, not_a_number, 0}));
}

TEST_CASE("i0 and i1") {
  check_unary(reel::i0, bessel<0>, real);
  check_unary(reel::i1, bessel<1>, real);
  for (const Values& x : {Values{9.9, -10.1, 19.9, 20.1, -55, 91}}) {
    check_range(reel::i0, bessel<0>, x);
    check_range(reel::i1, bessel<1>, x);
  }
  CHECK(close(gradient_of(reel::i1, make({0})), {0.5}));
}

TEST_CASE("hypot and copysign") {
  check_binary(reel::hypot, std::hypot, real);
  check_binary(reel::copysign, std::copysign, real);
  CHECK(close(
      hypot(make({3e30, 3e-30, inf}), make({4e30, 4e-30, not_a_number})) / make({1e30, 1e-30, 1}),
      {5, 5, inf}, 1e-6));
  CHECK(close(gradient_of([](const Tensor& x) { return hypot(x, 0); }, make({0, -2})), {0, -1}));
  CHECK(close(copysign(2, make({-0.0, 0})), {-2, 2}));
}

TEST_CASE("fmax and fmin") {
  check_pair([](const Tensor& a, const Tensor& b) { return fmax(a, b); }, std::fmax);
  check_pair([](const Tensor& a, const Tensor& b) { return fmin(a, b); }, std::fmin);
  const Tensor a = make({not_a_number, 1, not_a_number}), b = make({2, not_a_number, not_a_number});
  CHECK(close(fmax(a, b), {2, 1, not_a_number}));
  CHECK(close(fmin(a, 0), {0, 0, 0}));
}

TEST_CASE("dropout2d drops whole channels") {
  const Tensor y = nn::Dropout2d{0.25}(ones({40, 3, 2, 100}, {.device = device()}));
  CHECK(equal(amin(y, {1, 2}), amax(y, {1, 2})));
  CHECK(close(unique(y), {0, 4.0 / 3}, 1e-6));
  CHECK(close(mean(y == 0), {0.25}, 0.03));
}
