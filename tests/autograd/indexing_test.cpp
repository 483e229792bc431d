#include "support/check_op.hpp"

using namespace test;

namespace {

const Host positions{{2, 4}, {2, 0, 2, 2, 1, 1, 0, 2}};

Tensor index_tensor() { return make(positions.values, positions.shape, DType::int32); }

}  // namespace

TEST_CASE("gather") {
  check_op({[](const Tensor& x) { return gather(x, 1, index_tensor()); },
            [](const Hosts& x) {
              return Host::generate(
                  {2, 4}, [&](Index i) { return x[0]({i[0], std::lround(positions(i))}); });
            },
            {{{2, 3}}}});
  CHECK(close(gather(make({0, 1}, {2}, DType::boolean), 0, integers({1, 1, 0})), {1, 1, 0}));
}

TEST_CASE("scatter_add") {
  check_op({[](const Tensor& x, const Tensor& source) {
              return scatter_add(x, -1, index_tensor(), source);
            },
            [](const Hosts& x) {
              Host result = x[0];
              for (int64_t i = 0; i < 8; ++i)
                result.values[i / 4 * 3 + std::lround(positions.values[i])] += x[1].values[i];
              return result;
            },
            {{{2, 3}, {2, 4}}}});
}

TEST_CASE("an index out of range throws, and the device goes on") {
  const Tensor x = make({1, 2, 3});
  CHECK(throws([&] { gather(x, 0, integers({0, 3})).to_vector<float>(); },
               "gather: index 3 is out of range for an axis of size 3"));
  CHECK(throws([&] { scatter_add(x, 0, integers({-1}), make({1})); }, "scatter_add: index -1"));
  CHECK(throws([&] { gather(x, 0, make({0})); }, "must hold integers"));
  CHECK(close(gather(x, 0, integers({2})), {3}));
}

TEST_CASE("cat") {
  check_op({[](const Tensor& a, const Tensor& b) { return cat({a, b}, -1); },
            [](const Hosts& x) {
              const int64_t first = x[0].shape[1];
              return Host::generate({2, first + x[1].shape[1]}, [&](Index i) {
                return i[1] < first ? x[0](i) : x[1]({i[0], i[1] - first});
              });
            },
            {{{2, 3}, {2, 2}}, {{2, 0}, {2, 2}}}});
  CHECK(throws([] { cat({zeros({2, 3}), zeros({2, 4})}); },
               "cannot join [2, 3] and [2, 4] along axis 0"));
}

TEST_CASE("stack") {
  check_op({[](const Tensor& a, const Tensor& b) { return stack({a, b, a}, 1); },
            [](const Hosts& x) {
              return Host::generate({4, 3}, [&](Index i) { return x[i[1] % 2]({i[0]}); });
            },
            {{{4}, {4}}}});
}

TEST_CASE("unbind, with one output unused") {
  const auto op = [](const Tensor& x) {
    const std::vector<Tensor> columns = unbind(x, 1);
    return columns[0] * columns[2];
  };
  check_op({op,
            [](const Hosts& x) {
              return Host::generate({4},
                                    [&](Index i) { return x[0]({i[0], 0}) * x[0]({i[0], 2}); });
            },
            {{{4, 3}}}});
}

TEST_CASE("pad") {
  check_op({[](const Tensor& x) { return pad(x, 0, 1, 2, 0.5); },
            [](const Hosts& x) {
              return Host::generate({5, 3}, [&](Index i) {
                return i[0] == 1 || i[0] == 2 ? x[0]({i[0] - 1, i[1]}) : 0.5;
              });
            },
            {{{2, 3}}}});
}
