#include "support/test.hpp"

using namespace test;

TEST_CASE("jvp, jacobian and hessian") {
  const Tensor x = make({2, 3});
  const auto f = [](const Tensor& v) {
    return stack({v[0] * v[0] * v[1], exp(v[1] - 3), v[0] * 0 + 5});
  };
  CHECK(jacobian(f, x).shape() == Shape{3, 2});
  CHECK(close(jacobian(f, x), {12, 4, 0, 1, 0, 0}));
  CHECK(close(hessian([&](const Tensor& v) { return sum(f(v)); }, x), {6, 4, 4, 1}));
  const auto [value, tangent] = jvp(f, {x}, {make({1, -2})});
  CHECK(close(value, {12, 1, 5}));
  CHECK(close(tangent, {4, -2, 0}));
  const auto rows = [](const Tensor& table, const Tensor& ids) {
    return relu(index_select(table, 0, ids));
  };
  CHECK(close(jvp(rows, {x, integers({1, 1, 0})}, {make({7, 9}), {}}).tangent, {9, 9, 7}));
  CHECK(throws([&] { hessian(f, x); }, "must give one number"));
  CHECK(throws([&] { jvp(f, {x}, {make({1})}); }, "its tangent is [1]"));
}

TEST_CASE("what does not depend on its input has derivatives of 0") {
  const Tensor x = make({2, 3});
  const auto constant = [](const Tensor& v) { return ones_like(v); };
  CHECK(close(jacobian(constant, x), {0, 0, 0, 0}));
  CHECK(close(jvp(constant, {x}, {x}).tangent, {0, 0}));
  CHECK(close(hessian([](const Tensor& v) { return sum(v); }, x), {0, 0, 0, 0}));
}

TEST_CASE("a model can be trained on its own jvp, through fused layers and in a compiled step") {
  nn::Sequential net(nn::Linear(3, 8), nn::LayerNorm(8), reel::tanh, nn::Linear(8, 2));
  nn::move_to(net, device());
  nn::cast_to(net, DType::float64);
  const Tensor x = make(random_values(12, 1), {4, 3}, DType::float64), v = x.flip(0);
  const auto f = [&](const Tensor& at) { return net(at); };
  const auto slope = [&] { return jvp(f, {x}, {v}).tangent; };
  CHECK(close(slope(), values_of((net(x + 1e-6 * v) - net(x - 1e-6 * v)) / 2e-6), 1e-7));
  CHECK(gradcheck_parameters(slope, nn::parameters(net)));
  CHECK(close(compile(slope)(), values_of(slope()), 1e-12));
}
