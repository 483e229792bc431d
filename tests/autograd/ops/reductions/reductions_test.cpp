#include <algorithm>
#include <numeric>

#include "support/check_op.hpp"

using namespace test;

namespace {

double total(const Values& line) { return std::accumulate(line.begin(), line.end(), 0.0); }

double average(const Values& line) { return total(line) / static_cast<double>(line.size()); }

double variance(const Values& line) {
  const double centre = average(line);
  double squares = 0;
  for (const double value : line) squares += (value - centre) * (value - centre);
  return squares / static_cast<double>(line.size() - 1);
}

double nonzeros(const Values& line) {
  return static_cast<double>(std::ssize(line) - std::ranges::count(line, 0));
}

// Along the last axis of a few small shapes.
void check_lines(const TensorFunction& op, double (*reference)(const Values&), Gives gives) {
  check_op({op, each_line(1, reference), {{{3, 5}}, {{2, 2}}, {{0, 3}}}, -2, 2, Takes::all, gives});
}

void check_reduction(Tensor (*op)(const Tensor&, const Axes&, bool),
                     double (*reference)(const Values&), Gives gives = Gives::same) {
  for (const int axis : {0, 1, 2}) {
    check_op({[=](const Tensor& x) { return op(x, axis, true); },
              each_line(axis, reference),
              {{{3, 4, 5}}, {{1, 1, 1}}, {{2, 1100, 3}}, {{1, 2, 17'000}}},
              -2,
              2,
              Takes::all,
              gives});
  }
}

}  // namespace

TEST_CASE("sum") { check_reduction(sum, total, Gives::total); }
TEST_CASE("mean") { check_reduction(mean, average, Gives::floating); }
TEST_CASE("amax") {
  check_reduction(amax, [](const Values& line) { return std::ranges::max(line); });
}
TEST_CASE("amin") {
  check_reduction(amin, [](const Values& line) { return std::ranges::min(line); });
}

TEST_CASE("any, all and count_nonzero") {
  check_reduction(
      any, [](const Values& line) -> double { return nonzeros(line) > 0; }, Gives::boolean);
  check_reduction(
      all, [](const Values& line) -> double { return std::ranges::count(line, 0) == 0; },
      Gives::boolean);
  check_reduction(count_nonzero, nonzeros, Gives::index);
  const Tensor one = arange(40'000, device()) == 39'999;
  CHECK(close(stack({any(one), all(~one), any(one.slice(0, 0, -1)), all(~one.slice(0, 0, -1))}),
              {1, 0, 0, 1}));
}

TEST_CASE("argmax and argmin") {
  check_reduction([](const Tensor& x, const Axes& axes,
                     bool) { return argmax(x, static_cast<int>(axes.in("", x.shape())[0]), true); },
                  [](const Values& line) {
                    return static_cast<double>(std::ranges::max_element(line) - line.begin());
                  },
                  Gives::index);
  check_lines([](const Tensor& x) { return argmin(x, -1, true); },
              [](const Values& line) {
                return static_cast<double>(std::ranges::min_element(line) - line.begin());
              },
              Gives::index);
  CHECK(argmax((arange(40'000, device()) > 33'000).reshape({200, 200})).item<int>() == 33'001);
}

TEST_CASE("max and min give the whole gradient to the first") {
  check_lines([](const Tensor& x) { return max(x, 1, true).values; },
              [](const Values& line) { return std::ranges::max(line); }, Gives::same);
  CHECK(close(gradient_of([](const Tensor& x) { return min(x, 0).values; }, make({2, 1, 1})),
              {0, 1, 0}));
}

TEST_CASE("prod") {
  check_lines([](const Tensor& x) { return prod(x, 1, true); },
              [](const Values& line) {
                return std::accumulate(line.begin(), line.end(), 1.0, std::multiplies());
              },
              Gives::total);
  const auto f = [](const Tensor& x) { return prod(x); };
  CHECK(close(gradient_of(f, make({2, 0, 3, 4}, {2, 2})), {0, 24, 0, 0}));
  CHECK(gradcheck(f, {make({2, 0, 3, 0, 1, 5}, {2, 3}, DType::float64)}, {.order = 2}));
  CHECK(close(prod(full({20'001}, -1, {.device = device()})), {-1}));
}

TEST_CASE("var and stddev") {
  check_reduction(
      [](const Tensor& x, const Axes& axes, bool) {
        return var(x, axes, {.correction = 0, .keepdim = true});
      },
      [](const Values& line) {
        return line.size() == 1 ? 0 : variance(line) * (1 - 1 / static_cast<double>(line.size()));
      },
      Gives::floating);
  check_lines([](const Tensor& x) { return stddev(x, 1, {.keepdim = true}); },
              [](const Values& line) { return std::sqrt(variance(line)); }, Gives::floating);
  CHECK(close(var(make({9999, 10001})), {2}));
  CHECK(close(var(make({1})), {not_a_number}));
  CHECK(close(gradient_of([](const Tensor& x) { return stddev(x); }, make({3, 3})), {0, 0}));
}

TEST_CASE("logsumexp") {
  check_reduction(
      logsumexp,
      [](const Values& line) {
        return std::log(total(each(std::exp)({{{line.size()}, line}}).values));
      },
      Gives::floating);
  const auto f = [](const Tensor& x) { return logsumexp(x, 1); };
  const Tensor x = make({-inf, -inf, 1e30, 1e30, 0, -inf}, {3, 2});
  CHECK(close(f(x), {-inf, 1e30, 0}, 1e-6));
  CHECK(close(gradient_of(f, x), {0, 0, 0.5, 0.5, 1, 0}));
  CHECK(close(f(make({inf, 1, not_a_number, 1}, {2, 2})), {inf, not_a_number}));
}

TEST_CASE("norm, normalize and cosine_similarity") {
  check_lines([](const Tensor& x) { return norm(x, {.axes = 1, .keepdim = true}); },
              [](const Values& line) {
                return std::sqrt(std::inner_product(line.begin(), line.end(), line.begin(), 0.0));
              },
              Gives::floating);
  const Tensor x = make({3, -4}, {2}, DType::float64);
  for (const auto& [p, expected] : {std::pair{1.0, 7.0}, {3, std::cbrt(91)}, {inf, 4}}) {
    const auto f = [power = p](const Tensor& y) { return norm(y, {.p = power}); };
    CHECK(close(f(x), {expected}, 1e-12));
    CHECK(gradcheck(f, {x}, {.order = 2}));
    CHECK(close(gradient_of(f, x * 0), {0, 0}));
  }
  CHECK(close(normalize(stack({x, x * 0})), {0.6, -0.8, 0, 0}, 1e-12));
  const auto cosine = [](const Tensor& a, const Tensor& b) { return cosine_similarity(a, b); };
  const Tensor others = make({1, 0, 4, 3}, {2, 2}, DType::float64);
  CHECK(close(cosine(x, others), {0.6, 0}, 1e-12));
  CHECK(gradcheck(cosine, {x, others}, {.order = 2}));
}

TEST_CASE("nansum, nanmean, cdist and isin") {
  const Tensor x = make({1, not_a_number, 3});
  CHECK(close(stack({nansum(x), nanmean(x)}), {4, 2}));
  CHECK(close(gradient_of([](const Tensor& y) { return nanmean(y); }, x), {0.5, 0, 0.5}));
  CHECK(close(cdist(make({0, 0, 3, 4}, {2, 2}), make({3, 4}, {1, 2})), {5, 0}));
  CHECK(close(isin(x, integers({3, 0, 2})), {0, 0, 1}));
}

TEST_CASE("reductions of nothing") {
  for (const DType type : all_types()) {
    const Tensor x = zeros({2, 0}, {type, device()});
    CHECK(close(sum(x, 1), {0, 0}));
    CHECK(close(prod(x, 1), {1, 1}));
    CHECK(close(any(x, 1), {0, 0}));
    CHECK(close(all(x), {1}));
    CHECK(close(mean(x), {not_a_number}));
    CHECK(close(logsumexp(x), {-inf}));
    CHECK(close(norm(x), {0}));
    CHECK(amax(x, 0).shape() == Shape{0});
  }
}

TEST_CASE("several axes are reduced at once") {
  check_op({[](const Tensor& x) { return sum(x, {-1, 0}); },
            [](const Hosts& x) {
              return Host{{x[0].shape[1]}, each_line(0, total)({each_line(2, total)(x)}).values};
            },
            {{{2, 3, 4}}, {{0, 3, 4}}},
            -2,
            2,
            Takes::all,
            Gives::total});
  check_op({[](const Tensor& x) { return sum(x); },
            [](const Hosts& x) { return Host{{}, {total(x[0].values)}}; },
            {{{2, 3}}, {Shape()}, {{0}}},
            -2,
            2,
            Takes::all,
            Gives::total});
}

TEST_CASE("long and narrow sums keep their accuracy") {
  const Tensor tenth = full({}, 0.1, {.device = device()});
  CHECK(close(sum(tenth.expand({10'000'000})), {1e6}, 1e-6));
  CHECK(close(mean(full({100'000}, 2, {DType::float16, device()})), {2}));
  CHECK(close(sum(full({1000}, 200, {DType::uint8, device()})), {200'000}));
}

TEST_CASE("argmax finds the first largest element, or NaN") {
  const Tensor x = make({1, 3, 3, 5, not_a_number, 9, -inf, -inf, -inf}, {3, 3});
  CHECK(close(argmax(x, 1), {1, 1, 0}));
  CHECK(close(amax(x, 1), {3, not_a_number, -inf}));
  CHECK(
      close(gradient_of([](const Tensor& y) { return amax(y); }, make({3, 1, 3})), {0.5, 0, 0.5}));
}

TEST_CASE("argmax and argmin just past the sizes at which a GPU divides a line") {
  for (const Shape& shape :
       {Shape{67, 33, 1}, Shape{9, 264, 1}, Shape{3, 1025, 1}, Shape{3, 8193, 1},
        Shape{2, 16'392, 1}, Shape{2, 33, 257}, Shape{1, 1057, 3}}) {
    Host x{shape, random_values(shape.product(), 1, -4, 4)};
    x.at({0, shape[1] - 1, 0}) = 5;
    x.at({shape[0] - 1, shape[1] - 1, shape[2] - 1}) = not_a_number;
    x.at({shape[0] - 1, shape[1] / 2, shape[2] - 1}) = not_a_number;
    const auto first = [&](double sign) {
      return Host::generate(shape.with(1, 1), [&](Index i) {
        const Values line = x.line(1, i);
        const auto rank = [&](double value) { return std::isnan(value) ? inf : sign * value; };
        return static_cast<double>(std::ranges::max_element(line, {}, rank) - line.begin());
      });
    };
    for (const DType type : {DType::float32, DType::bfloat16, DType::float16}) {
      CHECK(close(argmax(make(x.values, shape, type), 1), first(1).values));
      CHECK(close(argmin(make(x.values, shape, type), 1), first(-1).values));
    }
  }
}

TEST_CASE("bad reductions are refused") {
  CHECK(throws([] { amax(zeros({2, 0}), 1); }, "amax: axis 1 of [2, 0] is empty"));
  CHECK(throws([] { sum(zeros({2, 3}), {1, -1}); }, "named twice"));
}

TEST_CASE("braces that look like axes or keepdim never fill an options struct") {
  const auto check = [](const auto& x) {
    static_assert(!requires { norm(x, {1}); } && !requires { norm(x, {1, 2}); });
    static_assert(!requires { normalize(x, {0, 1}); });
    static_assert(!requires { var(x, 1, {true}); } && !requires { stddev(x, 1, {true}); });
    CHECK(close(norm(x, {}), {5}));
    CHECK(close(norm(x, {.p = 1}), {7}));
    CHECK(close(norm(x, {.axes = {1}}), {3, 4}));
    CHECK(close(normalize(x, {0}), {0.6, 0.8}, 1e-6));
  };
  check(make({3, 4}, {2, 1}));
}
