#include <algorithm>
#include <numeric>

#include "support/check_op.hpp"

using namespace test;

namespace {

Values sorted(Values line) {
  std::ranges::sort(line);
  return line;
}

}  // namespace

TEST_CASE("kthvalue, quantile and var_mean") {
  const std::vector<std::vector<Shape>> shapes{{{3, 5}}, {{3, 301}}};
  check_op({[](const Tensor& x) { return kthvalue(x, 2, 1, true).values; },
            each_line(1, [](const Values& line) { return sorted(line)[1]; }), shapes});
  const auto third = [](const Values& line) {
    const double place = 0.3 * static_cast<double>(line.size() - 1);
    const auto below = static_cast<size_t>(place);
    return std::lerp(sorted(line)[below], sorted(line)[below + 1], place - std::floor(place));
  };
  check_op({[](const Tensor& x) { return quantile(x, 0.3, 1, {.keepdim = true}); },
            each_line(1, third), shapes, -2, 2, Takes::all, Gives::floating});
  using Method = QuantileOptions::Method;
  const Tensor x = make({40, 10, 30, 20}), q = make({0.25, 0.4, 1});
  CHECK(close(quantile(x, q, 0, {Method::lower}), {10, 20, 40}));
  CHECK(close(quantile(x, q, 0, {Method::higher}), {20, 30, 40}));
  CHECK(close(quantile(x, q, 0, {Method::nearest}), {20, 20, 40}));
  CHECK(close(quantile(x, q, 0, {Method::midpoint}), {15, 25, 40}));
  CHECK(close(quantile(make({1, 2, not_a_number, 1, 2, inf}, {2, 3}), 0.5, 1), {not_a_number, 2}));
  CHECK(throws([&] { quantile(x, 1.5, 0); }, "q is not in [0, 1]"));
  CHECK(throws([&] { kthvalue(x, 0); }, "k is 0"));
  const auto [spread, middle] = var_mean(x, 0, {.correction = 0});
  CHECK(close(stack({spread, middle}), {125, 25}));
}

TEST_CASE("mode") {
  const auto commonest = [](const Values& line) {
    return std::ranges::max(sorted(line), {},
                            [&](double x) { return std::ranges::count(line, x); });
  };
  check_op({[](const Tensor& x) { return mode(x, 1, true).values; },
            each_line(1, commonest),
            {{{3, 9}}, {{3, 301}}}});
  CHECK(close(mode(make({5, 2, 5, 2, 7})).indices, {3}));
}

TEST_CASE("unique elements and runs, with their counts and inverses") {
  for (const Tensor& x : {make({7, 7, 5, 7, 9, 9}), integers({7, 7, 5, 7, 9, 9})}) {
    const auto [values, inverse, counts] = unique_all(x.reshape({2, 3}));
    CHECK(values.dtype() == x.dtype());
    CHECK(close(values, {5, 7, 9}));
    CHECK(inverse.shape() == Shape{2, 3});
    CHECK(close(inverse, {1, 1, 0, 1, 2, 2}));
    CHECK(close(counts, {1, 3, 2}));
    const Unique runs = unique_consecutive(x);
    CHECK(close(cat({runs.values, runs.inverse, runs.counts}),
                {7, 5, 7, 9, 0, 0, 1, 2, 3, 3, 2, 1, 1, 2}));
    CHECK(unique_all(x.slice(0, 0, 0)).counts.numel() == 0);
  }
  CHECK(close(unique_all(integers({INT64_MAX, INT64_MIN, INT64_MAX})).counts, {1, 2}));
  CHECK(close(unique_all(integers({-2, -3, -2})).values, {-3, -2}));
}

TEST_CASE("bincount with weights") {
  check_op({[](const Tensor& w) { return bincount(integers({2, 0, 2}), 4, w); },
            [](const Hosts& x) {
              return Host{{4}, {x[0].values[1], 0, x[0].values[0] + x[0].values[2], 0}};
            },
            {{{3}}},
            -2,
            2,
            Takes::floats});
}

TEST_CASE("embedding_bag") {
  const std::vector<std::vector<int64_t>> bags{{1, 3, 1}, {}, {0}};
  for (const Combine combine : {Combine::sum, Combine::mean, Combine::amax}) {
    const auto reference = [&](const Hosts& x) {
      return Host::generate({3, 2}, [&](Index i) {
        Values rows;
        for (const int64_t id : bags[i[0]]) rows.push_back(x[0]({id, i[1]}));
        if (rows.empty()) return 0.0;
        const double total = std::reduce(rows.begin(), rows.end());
        return combine == Combine::amax
                   ? sorted(rows).back()
                   : total / (combine == Combine::sum ? 1 : static_cast<double>(rows.size()));
      });
    };
    check_op({[&](const Tensor& table) {
                return embedding_bag(integers({1, 3, 1, 0}), table, {combine, integers({0, 3, 3})});
              },
              reference,
              {{{4, 2}}},
              -2,
              2,
              Takes::floats});
  }
  const Tensor table = make({1, 10, 100}, {3, 1}), ids = integers({0, 2, 1, 1}).reshape({2, 2});
  CHECK(close(embedding_bag(ids, table), {50.5, 10}));
  CHECK(close(
      embedding_bag(ids, table, {.combine = Combine::sum, .weights = make({2, 3, 4, 5}, {2, 2})}),
      {302, 90}));
  CHECK(throws([&] { embedding_bag(ids.flatten(), table, {.offsets = integers({0, 3, 2})}); },
               "offsets must ascend"));
  CHECK(throws([&] { embedding_bag(ids.flatten(), table, {.offsets = make({0, 1.5})}); },
               "must be integers"));
  CHECK(close(embedding_bag(integers({0}).repeat({3000}), make({30}, {1, 1}, DType::float16),
                            {.offsets = integers({0})}),
              {30}));
}

TEST_CASE("topk takes equal elements in their order, however the smallest are spread") {
  for (const int64_t period : {1, 7, 16}) {
    Values line = random_values(1024, 3, 0, 2);
    for (size_t i = 0; i < line.size(); i += period) line[i] -= 4;
    Values order(line.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](double i) { return std::pair(line[size_t(i)], i); });
    for (const int64_t k : {33, 100, 512, 513}) {
      INFO(period, " ", k);
      CHECK(close(topk(make(line), k, 0, {.largest = false}).indices,
                  Values(order.begin(), order.begin() + k)));
    }
  }
}
