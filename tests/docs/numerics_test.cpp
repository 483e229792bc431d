#include <numbers>

#include "support/test.hpp"

using namespace test;

TEST_CASE("the page on numerics: FFTs") {
  const Device device = test::device();
  const Tensor turns = arange(1600, device).to(DType::float64).unsqueeze(0) * 2 * std::numbers::pi;
  const Tensor low = sin(turns / 20), audio = (low + sin(turns / 4)).to(DType::float32);
#include "numerics-1.inc"
  CHECK(close(smooth, values_of(low), 1e-5));
  CHECK(features.shape() == Shape{1, 11, 80});
}

TEST_CASE("the page on numerics: a Gaussian process") {
  const Tensor covariance = make({2, 1, 1, 2}, {2, 2}), y = make({1, 0});
#include "numerics-2.inc"
  CHECK(close(nll, {1.0 / 3 + std::log(3) / 2}, 1e-6));
}

TEST_CASE("the page on numerics: distributions") {
  const Tensor mean = make({1, 2}), log_stddev = make({0, 0});
#include "numerics-3.inc"
  CHECK(latent.shape() == Shape{2});
  CHECK(close(divergence, {2.5}, 1e-6));
}

TEST_CASE("the page on numerics: Jacobians") {
  const Tensor x = make({1, 2}), direction = make({1, 0});
#include "numerics-4.inc"
  CHECK(close(slopes, {4, 1, 2, 5}));
  CHECK(close(value, {3, 6}));
  CHECK(close(tangent, {4, 2}));
}
