// Sweeps of sizes through the vendors' 16-bit kernels, some of which lose a term at a few sizes
// that no tolerance would notice. Inputs are -1, 0 or 1, and sums stay under 256, so results are
// exact.
#include <algorithm>

#include "support/golden.hpp"

using namespace test;

namespace {

constexpr std::array narrow_types{DType::bfloat16, DType::float16};

// float64. One element in `one_in` is not 0.
Tensor signs(const Shape& shape, int64_t one_in = 1) {
  const Tensor draws = randint(0, 2 * one_in, shape, device());
  return (draws == 0).to(DType::float64) - (draws == 1).to(DType::float64);
}

// A little over every `step`th multiple of 64, which is where a split of the axis can fall short.
std::vector<int64_t> inner_sizes(int64_t step) {
  if (device().is_cpu()) return {65, 200};
  std::vector<int64_t> sizes{2561, 11528};
  for (int64_t i = 1; i < 600; i += step) sizes.insert(sizes.end(), {64 * i + 1, 64 * i + 8});
  return sizes;
}

// Runs `sweep(step)` with the heuristics' choices, and more thinly with those of timing.
void with_each_tuning(int64_t step, const std::function<void(int64_t)>& sweep) {
  manual_seed(1);
  sweep(step);
  set_tuning({.by_timing = true, .unordered_sums = true});
  sweep(10 * step + 1);
  set_tuning({});
}

// Comparisons that wait for the device only once, at the end.
class Comparisons {
 public:
  void add(std::string name, const Tensor& got, const Tensor& expected) {
    names_.push_back(std::move(name));
    differences_.push_back(any(got != expected));
  }
  std::string failed() const {
    std::string names;
    for (const int64_t i : argwhere(stack(differences_)).to_vector<int64_t>())
      names += names_[i] + "\n";
    return names;
  }

 private:
  std::vector<std::string> names_;
  Tensors differences_;
};

// The same values, with contiguous columns.
Tensor by_columns(const Tensor& x) { return x.transpose(-1, -2).contiguous().transpose(-1, -2); }

// a b in float32, as the gradient of a float32 weight.
Tensor wide_matmul(const Tensor& a, const Tensor& b) {
  const Autocast precision(a.dtype());
  Tape tape;
  const Tensor weight = tape.watch(zeros({a.size(0), b.size(1)}, {.device = device()}));
  return tape.backward(linear(b, weight), {.upstream = a.transpose(0, 1)})[weight];
}

void compare_matmuls(Comparisons& results, const Shape& left, int64_t columns, int64_t step) {
  const std::vector<int64_t> sizes = inner_sizes(step);
  const int64_t longest = (std::ranges::max(sizes) / 64 + 1) * 64;
  const Tensor a = signs(left.with(-1, longest));
  const Tensor b = signs(left.with(-2, longest).with(-1, columns), 32);
  const Tensor bias = signs({columns});
  for (const DType type : narrow_types) {
    const Tensors lefts{a.to(type), by_columns(a.to(type))};
    const Tensors rights{b.to(type), by_columns(b.to(type))};
    for (const int64_t inner : sizes) {
      const Tensor expected = matmul(a.slice(-1, 0, inner), b.slice(-2, 0, inner));
      for (int form = 0; form < 4; ++form) {
        const Tensor x = lefts[form / 2].slice(-1, 0, inner);
        const Tensor y = rights[form % 2].slice(-2, 0, inner);
        const std::string name = message(type, " ", x.shape(), " by ", y.shape(), ", form ", form);
        results.add(name, matmul(x, y), expected);
        if (left.size() > 2) continue;
        results.add(name + ", wide", wide_matmul(x, y), expected);
        results.add(name + ", bias", linear(x, y.transpose(0, 1), bias.to(type)), expected + bias);
      }
    }
  }
}

// The output, and the gradients of both inputs.
Tensors results_of(const Forward& f, Tensors inputs, const Tensor& upstream, DType type) {
  Tape tape;
  for (Tensor& x : inputs) x = tape.watch(x.to(type));
  Tensors results{f(inputs)};
  const Gradients gradients = tape.backward(results[0], {.upstream = upstream.to(type)});
  for (const Tensor& x : inputs) results.push_back(gradients[x]);
  return results;
}

// float64 is composed of matmuls.
void compare_convolutions(Comparisons& results, const Shape& x, const Shape& weight,
                          const Forward& f) {
  const Tensors inputs{signs(x), signs(weight, weight[1] == 1 ? 1 : 32)};
  const Tensor upstream = signs(f(inputs).shape(), 32);
  const Tensors expected = results_of(f, inputs, upstream, DType::float64);
  for (const DType type : narrow_types) {
    const Tensors got = results_of(f, inputs, upstream, type);
    for (size_t i = 0; i < got.size(); ++i)
      results.add(message(type, " ", x, " with ", weight, ", result ", i), got[i], expected[i]);
  }
}

}  // namespace

TEST_CASE("16-bit matmuls keep every term") {
  Comparisons results;
  with_each_tuning(7, [&](int64_t step) {
    compare_matmuls(results, {256, 0}, 256, step);
    compare_matmuls(results, {1, 0}, 64, 3 * step);
    compare_matmuls(results, {2, 64, 0}, 128, 3 * step);
  });
  CHECK(results.failed() == "");
}

TEST_CASE("a 16-bit layer of odd sizes keeps every column and term, compiled or not") {
  Comparisons results;
  for (const auto& [width, classes] : {std::pair{512, 1025}, {517, 1031}, {1027, 2048}}) {
    const Tensors inputs{signs({300, width}), signs({classes, width}, 32)};
    const Tensor bias = signs({classes});
    const Tensor upstream = signs({300, classes});
    const auto in = [&](DType type) {
      return [&, type](const Tensors& x) {
        return results_of([&](const Tensors& y) { return relu(linear(y[0], y[1], bias.to(type))); },
                          x, upstream, type);
      };
    };
    const Tensors expected = in(DType::float32)(inputs);
    for (const Tensors& got : {in(DType::float16)(inputs), compile(in(DType::bfloat16))(inputs)}) {
      for (size_t i = 0; i < got.size(); ++i)
        results.add(message(width, " to ", classes, ", result ", i), got[i], expected[i]);
    }
  }
  CHECK(results.failed() == "");
}

TEST_CASE("16-bit matmuls keep every term when a compiled step joins them to a sum") {
  Comparisons results;
  with_each_tuning(13, [&](int64_t step) {
    const auto f = [](const Tensors& x) { return relu(matmul(x[0].transpose(0, 1), x[1]) + x[2]); };
    for (const int64_t inner : inner_sizes(step)) {
      Tensors inputs{signs({inner, 256}), signs({inner, 256}, 32), signs({256, 256})};
      const Tensor expected = f(inputs);
      for (Tensor& x : inputs) x = x.to(narrow_types[inner / 64 % 2]);
      results.add(message(inner), compile(f)(inputs), expected);
    }
  });
  CHECK(results.failed() == "");
}

TEST_CASE("16-bit convolutions keep every term") {
  Comparisons results;
  const Forward plain = [](const Tensors& x) { return conv1d(x[0], x[1]); };
  const Forward transposed = [](const Tensors& x) { return conv_transpose1d(x[0], x[1]); };
  with_each_tuning(59, [&](int64_t step) {
    for (const int64_t inner : inner_sizes(step)) {
      compare_convolutions(results, {1, inner, 256}, {256, 256, 1}, plain);
      compare_convolutions(results, {inner, 1, 256}, {256, 256, 1}, transposed);
      compare_convolutions(results, {1, inner + 2, 32}, {32, 32, 3}, plain);
      if (inner % 8 != 0) continue;
      compare_convolutions(results, {1, 64, inner}, {inner, 64, 1}, transposed);
      compare_convolutions(results, {1, 64, 64}, {64, inner, 1}, transposed);
    }
  });
  CHECK(results.failed() == "");
}

TEST_CASE("depthwise convolutions of several sizes in turn") {
  Comparisons results;
  const Forward f = [](const Tensors& x) {
    return conv2d(x[0], x[1], {}, {.padding = 1, .groups = 32});
  };
  for (const int64_t side : {28, 14, 7, 28, 15, 14})
    compare_convolutions(results, {2, side, side, 32}, {32, 1, 3, 3}, f);
  CHECK(results.failed() == "");
}

// A key in the padding of a tile must not get a score of 0, which would outweigh all the real ones.
TEST_CASE("16-bit attention whose scores are all far below zero, at the ends of its tiles") {
  manual_seed(1);
  for (const auto& [queries, keys, length] : std::vector<std::array<int64_t, 3>>{{64, 64, 0},
                                                                                 {2, 128, 0},
                                                                                 {130, 129, 0},
                                                                                 {192, 192, 0},
                                                                                 {192, 192, 192},
                                                                                 {65, 192, 64}}) {
    const Forward f = [&](const Tensors& x) {
      return scaled_dot_product_attention(x[0], x[1], x[2],
                                          {.lengths = length > 0 ? integers({length}) : Tensor()});
    };
    const Tensors inputs{pad(signs({1, 2, queries, 63}), 3, 1, 0, -1024),
                         pad(signs({1, 2, keys, 63}), 3, 1, 0, 1), signs({1, 2, keys, 64})};
    const Tensor upstream = signs({1, 2, queries, 64});
    const Tensors expected = results_of(f, inputs, upstream, DType::float64);
    for (const bool unordered : {false, true}) {
      set_tuning({.unordered_sums = unordered});
      const Tensors got = results_of(f, inputs, upstream, DType::bfloat16);
      for (size_t i = 0; i < got.size(); ++i) {
        INFO(queries, " queries, ", keys, " keys, length ", length, ", unordered ", unordered,
             ", result ", i);
        CHECK((norm(got[i] - expected[i]) / norm(expected[i])).item() < 2e-2);
      }
    }
    set_tuning({});
  }
}

TEST_CASE("attention of one shape with one scale after another") {
  manual_seed(1);
  const Shape shape{1, 2, 64, 64};
  const Tensors inputs{signs(shape), signs(shape), signs(shape)};
  const Tensor upstream = signs(shape);
  for (const double scale : {0.05, 0.2}) {
    const Forward f = [&](const Tensors& x) {
      return scaled_dot_product_attention(x[0], x[1], x[2], {.scale = scale});
    };
    const auto run = [&](const Tensors& x) {
      return joined(results_of(f, x, upstream, DType::float16));
    };
    const Values expected = values_of(joined(results_of(f, inputs, upstream, DType::float64)));
    CHECK(close(run(inputs), expected, 1e-2));
    CHECK(close(compile(run)(inputs), expected, 1e-2));
  }
}
