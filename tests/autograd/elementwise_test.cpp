#include "support/check_op.hpp"

using namespace test;

namespace {

using Unary = Tensor (*)(Tensor);
using Binary = Tensor (*)(Operand, Operand);

void check_unary(Unary op, double (*reference)(double), double low = -2) {
  check_op({op, each(reference), {{{3, 5}}, {Shape()}, {{2, 0}}, {{17, 1025}}}, low});
}

void check_binary(Binary op, double (*reference)(double, double), double low = -2) {
  check_op(
      {op,
       each_pair(reference),
       {{{3, 4}, {3, 4}}, {{2, 1, 3}, {4, 1}}, {Shape(), {3}}, {{0}, {1}}, {{17, 1025}, {1025}}},
       low});
}

}  // namespace

TEST_CASE("neg") {
  check_unary(operator-, [](double x) { return -x; });
}
TEST_CASE("abs") { check_unary(reel::abs, std::fabs); }
TEST_CASE("relu") {
  check_unary(relu, [](double x) { return std::max(x, 0.0); });
}
TEST_CASE("exp") { check_unary(reel::exp, std::exp); }
TEST_CASE("log") { check_unary(reel::log, std::log, 0.25); }
TEST_CASE("sqrt") { check_unary(reel::sqrt, std::sqrt, 0.25); }
TEST_CASE("sin") { check_unary(reel::sin, std::sin); }
TEST_CASE("cos") { check_unary(reel::cos, std::cos); }
TEST_CASE("tanh") { check_unary(reel::tanh, std::tanh); }
TEST_CASE("sigmoid") {
  check_unary(sigmoid, [](double x) { return (1 + std::tanh(x / 2)) / 2; });
}
TEST_CASE("silu") {
  check_unary(silu, [](double x) { return x * (1 + std::tanh(x / 2)) / 2; });
}

TEST_CASE("add") {
  check_binary(operator+, [](double a, double b) { return a + b; });
}
TEST_CASE("sub") {
  check_binary(operator-, [](double a, double b) { return a - b; });
}
TEST_CASE("mul") {
  check_binary(operator*, [](double a, double b) { return a * b; });
}
TEST_CASE("div") {
  check_binary(operator/, [](double a, double b) { return a / b; }, 0.25);
}
TEST_CASE("pow") { check_binary(reel::pow, std::pow, 0.25); }
TEST_CASE("maximum") { check_binary(maximum, std::fmax); }
TEST_CASE("minimum") { check_binary(minimum, std::fmin); }
TEST_CASE("logaddexp") {
  check_binary(logaddexp, [](double a, double b) { return std::log(std::exp(a) + std::exp(b)); });
}

TEST_CASE("where") {
  check_binary(
      [](Operand a, Operand b) {
        const Tensor positive = a.tensor > 0;
        return where(positive, std::move(a), std::move(b));
      },
      [](double a, double b) { return a > 0 ? a : b; });
}

TEST_CASE("numbers mix with tensors on either side") {
  check_unary(
      [](Tensor x) {
        const Tensor most = 2 / (3 - x) + pow(x, 2) * 0.5 + pow(2, x) / 4;
        return most + maximum(std::move(x), 1);
      },
      [](double x) { return 2 / (3 - x) + x * x / 2 + std::exp2(x) / 4 + std::max(x, 1.0); });
}

TEST_CASE("arrays large enough for threads and generated kernels") {
  const auto op = [](const Tensor& a, const Tensor& b) { return relu(a + b); };
  const Values a = random_values(int64_t{600} * 501, 1);
  const Values b = random_values(501, 2);
  const Host expected = each_pair([](double x, double y) { return std::max(x + y, 0.0); })(
      {{{600, 501}, a}, {{501}, b}});
  for (const DType type : {DType::float32, DType::float16, DType::float64}) {
    const Tensor x = make(a, {600, 501}, type);
    CHECK(close(op(x, make(b, {501}, type)), expected.values));
    CHECK(close(op(x.transpose(0, 1).clone().transpose(0, 1), make(b, {501}, type)),
                expected.values));
  }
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

TEST_CASE("NaN passes through relu, maximum and minimum") {
  const Tensor a = make({not_a_number, 1});
  CHECK(close(relu(a), {not_a_number, 1}));
  CHECK(close(maximum(a, a.flip(0)), {not_a_number, not_a_number}));
  CHECK(close(minimum(a, a.flip(0)), {not_a_number, not_a_number}));
}

TEST_CASE("logaddexp at ties and infinities") {
  const Tensor other = make({-inf, 3, -inf, 0});
  const auto f = [&](const Tensor& x) { return logaddexp(x, other); };
  const Tensor x = make({-inf, 3, 1, -inf});
  CHECK(close(f(x), {-inf, 3 + std::log(2), 1, 0}, 1e-6));
  CHECK(close(gradient_of(f, x), {0.5, 0.5, 1, 0}));
  CHECK(close(gradient_of([&](const Tensor& y) { return gradient_of(f, y); }, x), {0, 0.25, 0, 0}));
}

TEST_CASE("pow has finite gradients at 0") {
  CHECK(close(gradient_of([](const Tensor& x) { return pow(x, 0); }, make({0, 2})), {0, 0}));
  CHECK(close(gradient_of([](const Tensor& y) { return pow(0, y); }, make({2})), {0}));
}

TEST_CASE("comparisons and logic") {
  const Tensor a = make({1, 2, 3, not_a_number});
  CHECK(close(a == 2, {0, 1, 0, 0}));
  CHECK(close(a != 2, {1, 0, 1, 1}));
  CHECK(close(a < 2, {1, 0, 0, 0}));
  CHECK(close(a <= 2, {1, 1, 0, 0}));
  CHECK(close(a > 2, {0, 0, 1, 0}));
  CHECK(close(a >= 2, {0, 1, 1, 0}));
  const Tensor column = make({0, 1}, {2, 1}, DType::boolean);
  const Tensor row = make({0, 1}, {2}, DType::boolean);
  CHECK(close(logical_and(column, row), {0, 0, 0, 1}));
  CHECK(close(logical_or(column, row), {0, 1, 1, 1}));
  CHECK(close(logical_xor(column, row), {0, 1, 1, 0}));
  CHECK(close(logical_not(row), {1, 0}));
  CHECK(close(length_mask(integers({0, 2}), 3), {0, 0, 0, 1, 1, 0}));
}

TEST_CASE("a comparison with a number outside the tensor's range is still true") {
  const Tensor bytes = make({0, 200}, {2}, DType::uint8);
  CHECK(close(bytes < 300, {1, 1}));
  CHECK(close(bytes > -1, {1, 1}));
}

TEST_CASE("integer arithmetic is exact, and division gives floats") {
  const int64_t large = (int64_t{1} << 60) + 1;
  CHECK((integers({large}) * 2 - large).item<int64_t>() == large);
  CHECK(close(integers({7}) / 2, {3.5}));
  CHECK(close(make({200}, {1}, DType::uint8) + 100, {44}));
}

TEST_CASE("dropout keeps the mean, and its gradient has the same mask") {
  const Tensor x = ones({100'000}, {.device = device()});
  manual_seed(3);
  const Tensor y = dropout(x, 0.2);
  CHECK(close(mean(y == 0), {0.2}, 0.005));
  CHECK(sum(logical_or(y == 0, y == 1.25)).item<int>() == 100'000);
  CHECK(!close(dropout(x, 0.2), values_of(y)));
  CHECK(close(dropout(make({1, inf}), 1), {0, 0}));
  const auto repeatable = [](const Tensor& input) {
    manual_seed(3);
    return dropout(input, 0.2);
  };
  CHECK(close(gradient_of(repeatable, x), values_of(y)));
  CHECK(gradcheck(repeatable, {make(random_values(20, 0), {20}, DType::float64)}, {.order = 2}));
  CHECK(throws([&] { dropout(x, 1.5); }, "not in [0, 1]"));
}

TEST_CASE("element-wise errors name the operation") {
  CHECK(throws([] { make({1, 2}) + make({1, 2, 3}); }, "add: cannot broadcast [2] with [3]"));
  CHECK(throws([] { where(make({1}), 1, 2); }, "where: the condition must be a boolean"));
}
