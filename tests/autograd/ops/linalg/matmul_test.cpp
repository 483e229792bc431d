#include "support/check_op.hpp"
#include "support/entries.hpp"

using namespace test;

namespace {

Host affine(const Hosts& x) {
  const Shape& weight = x[1].shape;
  const Host transposed =
      Host::generate({weight[1], weight[0]}, [&](Index i) { return x[1]({i[1], i[0]}); });
  return each_pair([](double a, double b) { return a + b; })(
      {matrix_product({x[0], transposed}), x[2]});
}

void check_convolution(const Dims& stride, const Dims& padding, const Dims& dilation,
                       int64_t groups, const std::vector<std::vector<Shape>>& shapes) {
  const ConvOptions options{stride, padding, dilation, groups};
  const auto op = [=](const std::vector<Tensor>& x) {
    return (stride.size() == 1 ? conv1d : conv2d)(x[0], x[1], x.size() > 2 ? x[2] : Tensor(),
                                                  options);
  };
  check_op({op, convolution(stride, padding, dilation, groups), shapes, -1, 1});
}

}  // namespace

TEST_CASE("matmul") {
  check_op({matmul,
            matrix_product,
            {{{3, 4}, {4, 5}},
             {{1, 1}, {1, 1}},
             {{1, 4}, {4, 1}},
             {{4, 1}, {1, 3}},
             {{2, 0}, {0, 3}},
             {{0, 2}, {2, 3}},
             {{2, 3, 4}, {4, 2}},
             {{3, 4}, {2, 4, 2}},
             {{2, 1, 2, 3}, {3, 3, 2}},
             {{20, 9, 8}, {20, 8, 7}},
             {{101, 200}, {200, 45}}}});
}

// Small whole numbers make every sum exact, in whatever order it is taken.
TEST_CASE("products are exact at the edges of every kernel's tiles and blocks") {
  const auto whole_numbers = [](int64_t rows, int64_t columns) {
    Values values = random_values(rows * columns, rows, -4, 4);
    for (double& value : values) value = std::round(value);
    return values;
  };
  const auto laid_out = [](const Tensor& x, bool transposed) {
    const Tensor lines = transposed ? x.transpose(0, 1) : x;
    const Tensor spaced = cat({lines, lines}, 1).slice(1, 0, lines.size(1));
    return transposed ? spaced.transpose(0, 1) : spaced;
  };
  constexpr int64_t sizes[][3] = {{1, 1, 17},     {5, 3, 16},     {6, 97, 33},   {9, 130, 55},
                                  {11, 5, 64},    {37, 259, 135}, {295, 7, 87},  {100, 99, 130},
                                  {1, 300, 300},  {300, 300, 1},  {300, 1, 300}, {3, 9000, 5},
                                  {256, 340, 390}};
  const int threads = num_threads();
  for (const auto& size : sizes) {
    const int64_t m = size[0];
    const int64_t k = size[1];
    const int64_t n = size[2];
    const Values a = whole_numbers(m, k);
    const Values b = whole_numbers(k, n);
    Values expected(m * n);
    double* const sums = expected.data();
    for (int64_t i = 0; i < m * k; ++i) {
      const double factor = a[i];
      const double* const line = &b[i % k * n];
      for (int64_t j = 0, row = i / k * n; j < n; ++j) sums[row + j] += factor * line[j];
    }
    for (const DType type : {DType::float32, DType::float64}) {
      for (const int form : {0, 1, 2, 3}) {
        set_num_threads(std::array{1, 6, 7, 4}[form]);
        INFO(message(m, " by ", k, " by ", n, " in ", type, ", form ", form));
        CHECK(close(matmul(laid_out(make(a, {m, k}, type), form % 2 == 1),
                           laid_out(make(b, {k, n}, type), form >= 2)),
                    expected, 0));
      }
    }
  }
  set_num_threads(threads);
}

TEST_CASE("matmul of vectors, integers and expanded views") {
  const Tensor matrix = make({1, 2, 3, 4, 5, 6}, {2, 3});
  CHECK(close(matmul(matrix, make({1, 0, -1})), {-2, -2}));
  CHECK(close(matmul(make({1, -1}), matrix), {-3, -3, -3}));
  CHECK(matmul(make({1, 2}), make({3, 4})).shape().empty());
  CHECK(close(matmul(integers({1, 2}), integers({3, 4})), {11}));
  CHECK(close(matmul(make({1, 2}).expand({2, 2}), matrix), {9, 12, 15, 9, 12, 15}));
  CHECK(throws([] { matmul(zeros({32, 80}), zeros({64, 10})); },
               "matmul: cannot multiply [32, 80] by [64, 10]: the inner sizes 80 and 64 differ"));
}

TEST_CASE("a product over nothing is zeros, but mismatched nothing is an error") {
  Tape tape;
  const Tensor a = tape.watch(make({}, {2, 0}));
  const Tensor b = tape.watch(make({}, {0, 3}));
  const Tensor product = matmul(a, b);
  CHECK(close(product, Values(6, 0)));
  const Gradients gradients = tape.backward(sum(product));
  REQUIRE((gradients.find(a) != nullptr && gradients.find(b) != nullptr));
  CHECK(gradients[a].shape() == Shape{2, 0});
  CHECK(gradients[b].shape() == Shape{0, 3});
  CHECK(throws([] { matmul(zeros({0, 2}), zeros({3, 4})); }, "the inner sizes 2 and 3 differ"));
}

TEST_CASE("dot and outer") {
  CHECK(close(dot(make({1, 2}), make({3, 4})), {11}));
  CHECK(close(outer(make({1, 2}), make({3, 4})), {3, 4, 6, 8}));
  CHECK(throws([] { dot(zeros({2}), zeros({3})); }, "not vectors of one size"));
}

TEST_CASE("linear") {
  const OpCase row{linear,
                   affine,
                   {{{2, 3, 4}, {5, 4}, {5}},
                    {{1, 4}, {1, 4}, {1}},
                    {{2, 0}, {3, 0}, {3}},
                    {{300, 80}, {29, 80}, {29}}}};
  check_op(row);
  const Without<call::Matmul> composed;
  check_op(row);
  CHECK(throws([] { linear(zeros({2, 3}), zeros({4, 3}), zeros({3})); }, "the bias is [3]"));
}

TEST_CASE("conv1d") {
  check_convolution(
      {1}, {0}, {1}, 1,
      {{{2, 6, 3}, {4, 3, 3}, {4}}, {{0, 6, 3}, {4, 3, 3}}, {{3, 50, 24}, {40, 24, 5}, {40}}});
  check_convolution({2}, {3}, {2}, 2, {{{2, 7, 4}, {6, 2, 3}, {6}}});
  check_convolution({2}, {1}, {1}, 4, {{{2, 7, 4}, {4, 1, 3}}});
}

TEST_CASE("depthwise conv1d") {
  check_convolution({1}, {2}, {1}, 3,
                    {{{2, 6, 3}, {3, 1, 5}, {3}}, {{2, 1, 3}, {3, 1, 5}}, {{1, 4, 3}, {3, 1, 1}}});
  check_convolution({1}, {0}, {1}, 3, {{{2, 6, 3}, {3, 1, 4}, {3}}});
  const Hosts large{{{3, 400, 83}, random_values(int64_t{3} * 400 * 83, 1)},
                    {{83, 1, 7}, random_values(int64_t{83} * 7, 2)}};
  const auto run = [&](DType type) {
    const Tensor x = make(large[0].values, large[0].shape, type);
    const auto f = [&](const Tensor& w) { return conv1d(x, w, {}, {.padding = 3, .groups = 83}); };
    const Tensor weight = make(large[1].values, large[1].shape, type);
    CHECK(close(f(weight), convolution({1}, {3}, {1}, 83)(large).values));
    return values_of(gradient_of(f, weight));
  };
  CHECK(close(run(DType::float32), run(DType::float64)));
}

TEST_CASE("conv2d") {
  check_convolution({2, 2}, {1, 1}, {1, 1}, 1,
                    {{{2, 5, 4, 1}, {3, 1, 3, 3}, {3}},
                     {{2, 12, 10, 16}, {32, 16, 3, 3}, {32}},
                     {{3, 16, 20, 1}, {16, 1, 3, 3}}});
  check_convolution({1, 2}, {2, 0}, {2, 1}, 2, {{{1, 4, 5, 4}, {2, 2, 2, 3}, {2}}});
}

TEST_CASE("bad convolutions are refused") {
  const Tensor x = zeros({2, 5, 3});
  CHECK(throws([&] { conv1d(x, zeros({4, 5, 3})); }, "whose last axis is the channels"));
  CHECK(throws([&] { conv1d(x, zeros({4, 3, 7})); }, "does not fit"));
  CHECK(throws([&] { conv1d(x, zeros({4, 3, 3}), {}, {.stride = 0}); }, "the stride is [0]"));
  CHECK(throws([&] { conv2d(x, zeros({4, 3, 3})); }, "each needs 4 axes"));
}

TEST_CASE("float32 is rounded to TF32 only when that is asked for" * doctest::skip(on_cpu())) {
  const Tensor x = full({4, 16, 16, 256}, 1 + 0x1p-13, {.device = device()});
  const Tensor weight = ones({256, 256, 2, 2}, options_of(x)) / 1024;
  const auto results = [&] {
    return stack(
        {amax(linear(x, weight.flatten(1).slice(1, 0, 256) * 4)), amax(conv2d(x, weight))});
  };
  CHECK(close(results(), {1 + 0x1p-13, 1 + 0x1p-13}, 2e-5));
  set_tuning({.tf32 = true});
  CHECK(close(results(), {1, 1}));
  set_tuning({});
}
