#include "support/check_op.hpp"

using namespace test;

namespace {

Tensor as_index(const Host& host) { return make(host.values, host.shape, DType::int32); }

// Positions below `size`, many of them repeated.
Host random_index(const Shape& shape, int64_t size) {
  Random random(7);
  return Host::generate(shape, [&](Index) { return static_cast<double>(random.integer(0, size)); });
}

using Combiner = double (*)(double, double);

// x[0] with x[1] combined into it, an element at a time.
Reference scattering(int axis, const Host& index, Combiner combine) {
  return [=](const Hosts& x) {
    Host result = x[0];
    Host::generate(x[1].shape, [&](Index i) {
      double& target = result.at(i.with(axis, std::lround(index(i))));
      return target = combine(target, x[1](i));
    });
    return result;
  };
}

double add(double a, double b) { return a + b; }
double replace(double /*old*/, double value) { return value; }

struct Problem {
  Shape x, index;
  int axis;
};

// The last two are long enough for the GPU to sort the index.
const std::vector<Problem> problems{{{2, 3}, {2, 4}, 1},    {{3, 4}, {5, 2}, 0},
                                    {{2, 3}, {2, 0}, 1},    {{2, 3, 4}, {2, 5, 3}, 1},
                                    {{3, 40}, {3, 300}, 1}, {{50, 300}, {131, 300}, 0}};

void check_scatter(Tensor (*op)(Tensor, int, const Tensor&, const Operand&), Combiner combine) {
  for (const Problem& p : problems) {
    const Host index = random_index(p.index, p.x[p.axis]);
    check_op({.op = [&](const Tensor& x,
                        const Tensor& source) { return op(x, p.axis, as_index(index), source); },
              .reference = scattering(p.axis, index, combine),
              .shapes = {{p.x, p.index}},
              .may_be_large = true});
  }
}

}  // namespace

TEST_CASE("gather") {
  for (const Problem& p : problems) {
    const Host index = random_index(p.index, p.x[p.axis]);
    check_op({.op = [&](const Tensor& x) { return gather(x, p.axis, as_index(index)); },
              .reference =
                  [&](const Hosts& x) {
                    return Host::generate(p.index, [&](Index i) {
                      return x[0](i.with(p.axis, std::lround(index(i))));
                    });
                  },
              .shapes = {{p.x}},
              .may_be_large = true});
  }
}

TEST_CASE("scatter") { check_scatter(scatter, replace); }
TEST_CASE("scatter_add") { check_scatter(scatter_add, add); }

TEST_CASE("scatter_reduce") {
  const Host index = random_index({2, 4}, 3);
  for (const auto& [combine, reference] : {std::pair<Combine, Combiner>{Combine::sum, add},
                                           {Combine::amax, std::fmax},
                                           {Combine::amin, std::fmin}}) {
    check_op({[&, how = combine](const Tensor& x, const Tensor& source) {
                return scatter_reduce(x, 1, as_index(index), source, how);
              },
              scattering(1, index, reference),
              {{{2, 3}, {2, 4}}}});
  }
  const auto pooled = [](Combine combine, bool include_self) {
    return [=](const Tensor& x, const Tensor& source) {
      return scatter_reduce(x, 0, integers({0, 0, 2}), source, combine, {include_self});
    };
  };
  const std::vector<Tensor> inputs{make({9, 8, -7}, {3}, DType::float64),
                                   make({1, 2, 3}, {3}, DType::float64)};
  CHECK(close(pooled(Combine::mean, true)(inputs[0], inputs[1]), {4, 8, -2}));
  CHECK(close(pooled(Combine::mean, false)(inputs[0], inputs[1]), {1.5, 8, 3}));
  CHECK(close(pooled(Combine::sum, false)(inputs[0], inputs[1]), {3, 8, 3}));
  CHECK(close(pooled(Combine::amax, false)(inputs[0], inputs[1]), {2, 8, 3}));
  for (const Combine combine : {Combine::sum, Combine::mean, Combine::amax, Combine::amin}) {
    CHECK(gradcheck(pooled(combine, false), inputs, {.order = 2}));
  }
}

TEST_CASE("index_select, index_copy and index_add") {
  for (const Problem& p :
       {Problem{{4, 3}, {5, 1}, 0}, {{3, 4}, {1, 5}, 1}, {{30, 270}, {140, 1}, 0}}) {
    const Host index = random_index(p.index, p.x[p.axis]);
    const Tensor flat = as_index(index).flatten();
    const Shape picked = p.x.with(p.axis, flat.numel());
    check_op({.op = [&](const Tensor& x) { return index_select(x, p.axis, flat); },
              .reference =
                  [&](const Hosts& x) {
                    return Host::generate(picked, [&](Index i) {
                      return x[0](i.with(p.axis, std::lround(index(i))));
                    });
                  },
              .shapes = {{p.x}},
              .may_be_large = true});
    for (const bool adds : {false, true}) {
      check_op({.op =
                    [&](const Tensor& x, const Tensor& source) {
                      return (adds ? index_add : index_copy)(x, p.axis, flat, source);
                    },
                .reference = scattering(p.axis, index, adds ? add : replace),
                .shapes = {{p.x, picked}},
                .may_be_large = true});
    }
  }
  const Tensor rows =
      index_select(make({1, 2, 3, 4}, {2, 2}), 0, make({1, 0, 1}, {3, 1}, DType::uint8));
  CHECK(rows.shape() == Shape{3, 1, 2});
  CHECK(close(rows, {3, 4, 1, 2, 3, 4}));
  CHECK(close(index_copy(make({1, 2, 3}), 0, integers({0, 2}), -1), {-1, 2, -1}));
}

TEST_CASE("repeated indices add their gradients, and overwrite in order") {
  Tape tape;
  const Tensor x = tape.watch(make({1}));
  CHECK(close(tape.backward(gather(x, 0, integers({0, 0})), {.upstream = make({2, 3})})[x], {5}));
  for (const int64_t count : {3, 1000}) {
    const auto overwrite = [count](const Tensor& source) {
      return scatter(make({-1, -1}), 0, zeros({count}, {DType::int64, device()}), source);
    };
    const Tensor source = arange(count, device()).to(DType::float32);
    CHECK(close(overwrite(source), {static_cast<double>(count - 1), -1}));
    Values last_only(count);
    last_only.back() = 1;
    CHECK(close(gradient_of(overwrite, source), last_only));
  }
}

// The sums are not exact, so their bits show the order of their terms.
TEST_CASE("index_add adds runs of every length in order, and rounds 16 bits once") {
  std::vector<int64_t> index;
  int64_t targets = 0;
  for (const int64_t run : {1, 4, 5, 31, 32, 33, 63, 64, 65, 0, 255, 256, 257, 513, 700})
    index.insert(index.end(), run, 40 * targets++);
  Random random(3);
  for (int64_t i = std::ssize(index) - 1; i > 0; --i)
    std::swap(index[i], index[random.integer(0, i + 1)]);
  const int64_t count = std::ssize(index);
  for (const auto& [outer, inner] :
       std::vector<std::array<int64_t, 2>>{{1, 1}, {3, 1}, {1, 17}, {2, 40}}) {
    for (const DType type : {DType::float32, DType::bfloat16, DType::float16}) {
      const Shape shape{outer, count, inner};
      const Tensor source = (make(random_values(shape.product(), 1), shape) / 3).to(type);
      const Values terms = values_of(source);
      const Shape result = shape.with(1, 40 * targets);
      std::vector<float> sums(result.product(), 1);
      for (int64_t i = 0; i < shape.product(); ++i) {
        const int64_t row = i / inner / count * result[1] + index[i / inner % count];
        sums[row * inner + i % inner] += static_cast<float>(terms[i]);
      }
      CHECK(close(index_add(ones(result, {type, device()}), 1, integers(index), source),
                  values_of(make({sums.begin(), sums.end()}, result, type))));
    }
  }
}

TEST_CASE("a bad index among many is reported, even if its low bits are those of a good one") {
  for (const int64_t count : {300, 3000}) {
    const Tensor index = select_scatter(zeros({count}, {DType::int64, device()}), 4, 0, 150);
    CHECK(throws([&] { bincount(index, 4); }, "bincount: index 4"));
  }
}

TEST_CASE("index_select takes rows of whole and of broken packs") {
  for (const int64_t width : {16, 17, 48}) {
    check_op({.op = [](const Tensor& x) { return index_select(x, 1, integers({4, 0, 4})); },
              .reference =
                  [](const Hosts& x) {
                    return Host::generate(x[0].shape.with(1, 3), [&](Index i) {
                      return x[0](i.with(1, i[1] == 1 ? 0 : 4));
                    });
                  },
              .shapes = {{{2, 5, width}}},
              .may_be_large = true});
  }
}

TEST_CASE("booleans at repeated indices combine with OR") {
  const Tensor x = make({0, 0, 1, 0}, {4}, DType::boolean);
  const Tensor index = integers({0, 0, 1, 2, 3, 3});
  const Tensor source = make({1, 0, 0, 0, 1, 1}, {6}, DType::boolean);
  for (const Tensor& result : {scatter_add(x, 0, index, source), index_add(x, 0, index, source),
                               index_put(x, {index}, source, {.accumulate = true})}) {
    CHECK(result.dtype() == DType::boolean);
    CHECK(close(result, {1, 0, 1, 1}));
  }
}

TEST_CASE("one_hot and bincount") {
  CHECK(close(one_hot(integers({2, 0}), 3), {0, 0, 1, 1, 0, 0}));
  CHECK(one_hot(integers({}), 3).shape() == Shape{0, 3});
  CHECK(close(bincount(integers({2, 0, 2}), 4), {1, 0, 2, 0}));
}

TEST_CASE("bincount of many elements, with and without some past the last whole stretch") {
  for (const int64_t count : {64 * 4096, 65 * 4096 + 77}) {
    std::vector<int64_t> index(count);
    Values weights(count), counts(301), sums(301), slopes(count);
    for (int64_t i = 0; i < count; ++i) {
      index[i] = i * i % 300;
      weights[i] = static_cast<double>(i % 7 - 2);
      ++counts[index[i]];
      sums[index[i]] += weights[i];
      slopes[i] = static_cast<double>(index[i]);
    }
    const Tensor bins = integers(index);
    CHECK(close(bincount(bins, 301), counts));
    CHECK(close(bincount(bins, 301, make(weights)), sums));
    CHECK(close(bincount(bins, 301, make(weights).to(DType::bfloat16)),
                values_of(make(sums).to(DType::bfloat16))));
    const auto weighed = [&](const Tensor& w) {
      return bincount(bins, 301, w) * arange(301, device());
    };
    CHECK(close(gradient_of(weighed, make(weights)), slopes));
    CHECK(
        throws([&] { bincount(select_scatter(bins, 301, 0, 5000), 301); }, "bincount: index 301"));
  }
}

TEST_CASE("rows that each have their own index take their terms in order") {
  Random random(4);
  for (const auto& [rows, length, targets] :
       std::vector<std::array<int64_t, 3>>{{1, 32, 1}, {9, 33, 5}, {17, 1000, 40}}) {
    const Tensor source = make(random_values(rows * length, 1), {rows, length}) / 3;
    const Values terms = values_of(source);
    std::vector<int64_t> places(rows * length);
    std::vector<float> sums(rows * targets, 1);
    Values lasts(rows * targets, 1);
    for (int64_t i = 0; i < rows * length; ++i) {
      places[i] = random.integer(0, targets);
      sums[i / length * targets + places[i]] += static_cast<float>(terms[i]);
      lasts[i / length * targets + places[i]] = terms[i];
    }
    const Tensor start = ones({rows, targets}, {.device = device()});
    const Tensor index = integers(places).reshape({rows, length});
    CHECK(close(scatter_add(start, 1, index, source), Values(sums.begin(), sums.end())));
    CHECK(close(scatter(start, 1, index, source), lasts));
  }
}

TEST_CASE("an index out of range throws, and the device goes on") {
  const Tensor x = make({1, 2, 3});
  CHECK(throws([&] { gather(x, 0, integers({0, 3})); },
               "gather: index 3 is out of range for an axis of size 3"));
  CHECK(throws([&] { gather(x.slice(0, 0, 0), 0, integers({0})); }, "for an axis of size 0"));
  CHECK(throws([&] { scatter_add(x, 0, integers({-1}), 1); }, "scatter_add: index -1"));
  CHECK(throws([&] { scatter(x, 0, full({500}, 7, {DType::int64, device()}), 1); },
               "scatter: index 7"));
  CHECK(throws([&] { index_select(x, 0, integers({4})); }, "index_select: index 4"));
  CHECK(throws([&] { one_hot(integers({5}), 5); }, "one_hot: index 5"));
  CHECK(throws([&] { gather(x, 0, make({0})); }, "must hold integers"));
  CHECK(throws([&] { gather(x.unsqueeze(0), 1, integers({0, 0}).unsqueeze(1)); },
               "be larger only on axis 1"));
  CHECK(throws([&] { scatter(x, 0, integers({0}), x); }, "cannot broadcast the source"));
  CHECK(close(x, {1, 2, 3}));
  CHECK(close(gather(x, 0, integers({2})), {3}));
}

TEST_CASE("index_add names the first bad index of many rows" * doctest::skip(!on_cpu())) {
  const Tensor index = integers({0, 70, 1, 2, 3, 0, 1, 2, 90, 3});
  CHECK(throws([&] { (void)index_add(zeros({4, 16}), 0, index, ones({10, 16})); }, "index 70"));
}
