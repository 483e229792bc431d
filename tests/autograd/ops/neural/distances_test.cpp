#include "support/check_op.hpp"

using namespace test;

namespace {

// Of two arrays with three axes.
Reference distances(double p) {
  return [=](const Hosts& x) {
    const Shape shape{std::max(x[0].shape[0], x[1].shape[0]), x[0].shape[1], x[1].shape[1]};
    return Host::generate(shape, [&](Index i) {
      double sum = 0;
      for (int64_t k = 0; k < x[0].shape[2]; ++k)
        sum += std::pow(std::abs(x[0]({i[0], i[1], k}) - x[1]({i[0], i[2], k})), p);
      return std::pow(sum, 1 / p);
    });
  };
}

}  // namespace

TEST_CASE("cdist") {
  for (const double p : {1, 2, 3}) {
    check_op({.op = [=](const Tensor& a, const Tensor& b) { return cdist(a, b, p); },
              .reference = distances(p),
              .shapes = {{{1, 3, 4}, {2, 5, 4}},
                         {{2, 257, 3}, {1, 33, 3}},
                         {{2, 9, 65}, {2, 129, 65}},
                         {{1, 17, 129}, {1, 5, 129}}},
              .takes = Takes::floats});
  }
}

TEST_CASE("cdist is exact for near points that are far from the origin") {
  const Tensor b = make({4096, 4096, 4096 + 0x3p-10, 4096 + 0x4p-10}, {2, 2});
  const auto f = [&](const Tensor& a) { return cdist(a, b); };
  const Tensor a = make({4096, 4096}, {1, 2});
  CHECK(close(f(a), {0, 0x5p-10}));
  CHECK(close(gradient_of(f, a), {-0.6, -0.8}, 1e-6));
}

TEST_CASE("a NaN point whose distances are not used reaches no gradient") {
  const Tensor b = make({3, 4, not_a_number, 0}, {2, 2});
  const auto gradient = [&](double p) {
    return gradient_of([&](const Tensor& a) { return cdist(a, b, p).select(1, 0); },
                       make({0, 0}, {1, 2}));
  };
  CHECK(close(gradient(2), {-0.6, -0.8}, 1e-6));
  CHECK(close(gradient(1), {-1, -1}));
}

TEST_CASE("cdist never holds all the differences") {
  const Tensor x = ones({128, 64}, {.device = device()});
  const Profile profile;
  gradient_of([&](const Tensor& a) { return cdist(a, x); }, x);
  for (const Profile::Row& row : profile.rows()) CHECK(row.bytes < 128 * 128 * 64);
}
