#include <algorithm>
#include <numeric>

#include "support/check_op.hpp"

using namespace test;

namespace {

// The first `count` along an axis, or all of them, with ties in their first order.
Reference ordered(int axis, bool descending, bool positions, int64_t count = -1) {
  return [=](const Hosts& x) {
    Host result{x[0].shape.with(axis, count < 0 ? x[0].shape[axis] : count)};
    result.values.resize(result.shape.product());
    Host::generate(x[0].shape.with(axis, 1), [&](Index i) {
      const Values line = x[0].line(axis, i);
      std::vector<int> order(line.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, [&](int a, int b) {
        if (line[a] == line[b]) return a < b;
        return descending ? line[a] > line[b] : line[a] < line[b];
      });
      for (int k = 0; k < result.shape[axis]; ++k)
        result.at(i.with(axis, k)) = positions ? order[k] : line[order[k]];
      return 0.0;
    });
    return result;
  };
}

}  // namespace

TEST_CASE("sort and argsort") {
  const std::vector<std::vector<Shape>> shapes{{{3, 5}}, {{1, 1}}, {{2, 0}}, {{3, 2100}}};
  for (const int axis : {0, 1}) {
    const bool descending = axis == 0;
    check_op({[=](const Tensor& x) { return sort(x, axis, {descending}).values; },
              ordered(axis, descending, false), shapes});
    check_op({[=](const Tensor& x) { return argsort(x, axis, {!descending}); },
              ordered(axis, !descending, true), shapes, -2, 2, Takes::all, Gives::index});
  }
}

TEST_CASE("topk") {
  const std::vector<std::vector<Shape>> shapes{{{3, 5}}, {{3, 700}}};
  for (const bool largest : {true, false}) {
    check_op({[=](const Tensor& x) { return topk(x, 3, -1, {largest}).values; },
              ordered(1, largest, false, 3), shapes});
    check_op({[=](const Tensor& x) { return topk(x, 3, 1, {largest}).indices; },
              ordered(1, largest, true, 3), shapes, -2, 2, Takes::all, Gives::index});
  }
  CHECK(topk(make({1, 2}), 0).values.numel() == 0);
  CHECK(throws([] { topk(make({1, 2}), 3); }, "topk: cannot take 3 along axis 0 of [2]"));
}

TEST_CASE("topk just past the sizes at which a GPU divides a row") {
  for (const auto& [length, k] : std::vector<std::array<int64_t, 2>>{
           {64, 64}, {65, 2}, {257, 8}, {1025, 64}, {1025, 65}, {17'409, 61}}) {
    const Host x{{9, length}, random_values(9 * length, 1, -200, 200)};
    for (const DType type : {DType::float32, DType::int32}) {
      const Tensor rows = make(x.values, x.shape).to(type);
      const bool largest = type == DType::float32;
      CHECK(close(topk(rows, k, 1, {largest}).indices,
                  ordered(1, largest, true, k)({{x.shape, values_of(rows)}}).values));
    }
  }
}

TEST_CASE("NaN sorts last, the zeros are equal, and 64-bit extremes are in order") {
  for (const DType type : {DType::bfloat16, DType::float32, DType::float64}) {
    const Tensor x = make({-not_a_number, inf, 0, -0.0, -inf, not_a_number}, {6}, type);
    CHECK(close(argsort(x), {4, 2, 3, 1, 0, 5}));
    CHECK(close(argsort(x, 0, {.descending = true}), {0, 5, 1, 2, 3, 4}));
  }
  const Tensor extremes = integers({INT64_MAX, -1, INT64_MIN, INT64_MAX - 1}).repeat({2, 1});
  CHECK(close(argsort(extremes), {2, 1, 3, 0, 2, 1, 3, 0}));
  const Tensor many_rows = argsort(extremes.repeat({1000, 1}));
  CHECK(close(many_rows[-1], {2, 1, 3, 0}));
  CHECK(close(argsort(extremes.to(DType::uint64))[1], {3, 0, 2, 1}));
}

TEST_CASE("median") {
  check_op({[](const Tensor& x) { return median(x, 1, true).values; },
            each_line(1,
                      [](const Values& line) {
                        Values sorted = line;
                        std::ranges::sort(sorted);
                        return sorted[(sorted.size() - 1) / 2];
                      }),
            {{{2, 4}}, {{2, 5}}}});
  CHECK(close(median(make({1, not_a_number, 2}), 0).values, {not_a_number}));
}

TEST_CASE("unique") {
  CHECK(close(unique(make({3, 1, 3, 2, 1, 1}, {2, 3}, DType::int8)), {1, 2, 3}));
  CHECK(unique(make({})).numel() == 0);
}

TEST_CASE("searchsorted") {
  for (const bool right : {false, true}) {
    check_op({[=](const Tensor& x, const Tensor& values) {
                return searchsorted(sort(x).values, values, {right});
              },
              [=](const Hosts& x) {
                return Host::generate(x[1].shape, [&](Index i) {
                  const Values line = x[0].shape.size() == 1 ? x[0].values : x[0].line(1, i);
                  return static_cast<double>(std::ranges::count_if(
                      line, [&](double v) { return right ? v <= x[1](i) : v < x[1](i); }));
                });
              },
              {{{2, 11}, {2, 9}}, {{8}, {3, 4}}, {{0}, {3}}},
              -2,
              2,
              Takes::all,
              Gives::index});
  }
  CHECK(close(searchsorted(make({1, not_a_number}), make({5, not_a_number})), {1, 1}));
}
