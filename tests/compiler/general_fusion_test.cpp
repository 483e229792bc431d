// What users write from plain operations becomes few kernels, and gives what it gives uncompiled.
#include "support/compiled.hpp"

using namespace test;

namespace {

Tensor sample(const Shape& shape, uint64_t seed, DType type = DType::float32) {
  return make(random_values(shape.product(), seed), shape, type);
}

// The result, and the gradient of each input. They stay apart, as they would in a model.
Tensors both_ways(const Forward& f, Tensors inputs) {
  Tape tape;
  for (Tensor& x : inputs) x = tape.watch(x);
  Tensors results{f(inputs)};
  // No program can be joined across a scan, so the passes stay apart too.
  const Tensor later = cumsum(results[0].detach().unsqueeze(0), 0)[0];
  const Gradients gradients = tape.backward(results[0], {.upstream = later});
  for (const Tensor& x : inputs) results.push_back(gradients[x]);
  return results;
}

// Returns the kernels of both passes.
int64_t check_both_ways(const Forward& f, const Tensors& inputs) {
  Tensors wide;
  for (const Tensor& x : inputs) wide.push_back(x.to(DType::float64));
  auto step = compile([&](const Tensors& x) { return both_ways(f, x); });
  CHECK(close(joined(step(inputs)), values_of(joined(both_ways(f, wide))), 3e-4));
  return step.statistics().calls - 1;
}

}  // namespace

TEST_CASE("a norm or a softmax that is written by hand is one kernel each way") {
  const Forward rms = [](const Tensors& x) {
    return x[0] * rsqrt(mean(square(x[0]), -1, true) + 1e-3) * x[1];
  };
  const Forward layer = [](const Tensors& x) {
    const Tensor centred = x[0] - mean(x[0], -1, true);
    return centred / sqrt(mean(centred * centred, -1, true) + 1e-3) * x[1];
  };
  const Forward soft = [](const Tensors& x) {
    const Tensor scores = x[0] * x[1];
    const Tensor powers = exp(scores - amax(scores, -1, true));
    return powers / sum(powers, -1, true);
  };
  for (const Shape& shape : {Shape{3, 50, 96}, Shape{17, 1001}, Shape{9, 2052}}) {
    for (const Forward& f : {rms, layer, soft})
      CHECK(check_both_ways(f, {sample(shape, 1), sample({shape.back()}, 2)}) == 2);
  }
}

TEST_CASE("rows are combined by any operation, and NaN wins") {
  const Tensor x = select_scatter(sample({70, 33}, 1), not_a_number, 0, 3);
  const auto all = [](const Tensor& x) {
    return (x - amin(x, 1, true)) * amax(x * 0.5, 1, true) + prod(tanh(x), 1, true);
  };
  CHECK(check_compiled(all, 1e-6, x) == 1);
  const auto one = [](const Tensor& x) { return amin(where(x > 1.9, not_a_number, x), 1); };
  CHECK(check_compiled(one, 0, x) == 1);
}

TEST_CASE("a row's largest may be negative, infinite or NaN of either sign, at any width") {
  auto largest = compile([](const Tensor& x) { return amax(-x, 1); });
  for (const int64_t width : {24, 37, 256, 2056, 8192}) {
    const Values planted{0.5, -3, -inf, not_a_number, -not_a_number, 9};
    Values numbers(6 * width, 2);
    for (int64_t row = 0; row < 6; ++row)
      numbers[row * width + row * (width - 1) / 5] = planted[row];
    CHECK(
        close(largest(make(numbers, {6, width})), {-0.5, 3, inf, not_a_number, not_a_number, -2}));
  }
}

TEST_CASE("a row that is too wide for one kernel takes several") {
  const auto scaled = [](const Tensor& x) { return x / sum(abs(x), 1, true); };
  for (const int64_t width : {16385, 32768})
    CHECK(check_compiled(scaled, 1e-6, sample({3, width}, 1)) > 1);
}

TEST_CASE("each sample has its own sums of columns") {
  for (const Shape& shape : {Shape{3, 10, 7, 8}, Shape{5, 67, 3, 1100}, Shape{2, 300, 9, 24}}) {
    const Tensor x = sample(shape, 1);
    auto sums = compile([](const Tensor& x) { return sum(x * x + 1, {1, 2}); });
    CHECK(close(sums(x), values_of(sum(square(x.to(DType::float64)) + 1, {1, 2})), 1e-6));
    CHECK(sums.statistics().calls == 1);
  }
}

TEST_CASE("upsampling, cat, and the gradients of slices take no pass of their own") {
  const Tensors x{sample({2, 6, 10, 16}, 1), sample({2, 12, 20, 16}, 2)};
  CHECK(check_both_ways(
            [](const Tensors& x) {
              return repeat_interleave(repeat_interleave(x[0], 2, 1), 2, 2) + x[1];
            },
            x) <= 3);
  const Forward turned = [](const Tensors& x) {
    return x[0] * 0.5 + cat({-x[0].slice(3, 8), x[0].slice(3, 0, 8)}, 3) * 0.25;
  };
  CHECK(check_both_ways(turned, {x[1]}) <= 3);
  const Forward gated = [](const Tensors& x) {
    const Tensors halves = chunk(x[0], 2, -1);
    return halves[0] * sigmoid(halves[1]);
  };
  CHECK(check_both_ways(gated, {x[1]}) == 2);
  const auto joins = [](const Tensor& a, const Tensor& b) { return cat({exp(a), b * b + 1}, 1); };
  CHECK(check_compiled(joins, 0, sample({9, 5}, 1), sample({9, 7}, 2)) == 2);
}

TEST_CASE("a transpose is fused with what comes before and after") {
  for (const DType type : {DType::float32, DType::bfloat16, DType::int8, DType::float64}) {
    const auto turned = [](const Tensor& a, const Tensor& b) {
      return (a * 2 + 1).permute({2, 1, 0}).contiguous() - b;
    };
    CHECK(check_compiled(turned, 0, sample({67, 3, 45}, 1, type), sample({45, 3, 67}, 2, type)) ==
          1);
  }
}

TEST_CASE("a lookup is fused with what follows, and still reports a bad index") {
  const Tensor table = sample({11, 24}, 1);
  const auto looked_up = [&](const Tensor& ids) {
    return layer_norm(index_select(table, 0, ids) + table[0], {}, {});
  };
  CHECK(check_compiled(looked_up, 1e-6, integers({3, 10, 0, 3})) == 2);  // one checks the indices
  CHECK(throws([&] { compile(looked_up)(integers({3, 11})); },
               "index 11 is out of range for an axis of size 11"));
}

TEST_CASE("what is written twice is computed once, and what is constant not at all") {
  const auto twice = [](const Tensor& x) { return cumsum(x, 1) * cumsum(x, 1); };
  CHECK(check_compiled(twice, 0, sample({4, 9}, 1)) == 2);
  const auto placed = [](const Tensor& x) {
    return x + sinusoidal_positions(40, 16, {.device = device()});
  };
  CHECK(check_compiled(placed, 0, sample({50, 40, 16}, 1)) == 1);
}

TEST_CASE("explain lists the kernels and their bytes, and why an operation is not fused") {
  auto step = compile(
      [](const Tensor& x) { return scaled_dot_product_attention(x, x, x).flatten(0, 2) + 1; });
  CHECK(step.explain() == "no call has been compiled yet\n");
  step(sample({1, 1, 16, 8}, 1, DType::float64));
  CHECK(step.explain().find("declined: attention, since it is not ") != std::string::npos);
  auto chain = compile([](const Tensor& x, const Tensor& row) { return exp(x) + row; });
  chain(sample({10, 6}, 1), sample({6}, 2));
  CHECK(chain.explain() ==
        "kernel           bytes read  bytes written  shape                     operations\n"
        "fused                   264            240  [10, 6]                   exp + add\n"
        "1 kernels move 504 bytes\n");
}

TEST_CASE("a compiled lookup gives the rows of a table, at any width and in any type") {
  const auto doubled = [](const Tensor& table, const Tensor& ids) {
    return 2 * index_select(table, 0, ids);
  };
  for (const DType type : {DType::float32, DType::bfloat16, DType::int8, DType::int64}) {
    for (const int64_t width : {3, 16, 70, 5000}) {
      for (const int64_t count : {1, 150}) {
        const auto entry = [](int64_t row, int64_t column) { return (row * 7 + column) % 61; };
        Values entries, expected;
        std::vector<int64_t> ids(count);
        for (int64_t i = 0; i < 9 * width; ++i)
          entries.push_back(static_cast<double>(entry(i / width, i % width)));
        for (int64_t i = 0; i < count; ++i) ids[i] = (i * 5 + 2) % 9;
        for (int64_t i = 0; i < count * width; ++i)
          expected.push_back(static_cast<double>(2 * entry(ids[i / width], i % width)));
        const Tensor table = make(entries, {9, width}, type);
        INFO(type, " ", width, " ", count);
        CHECK(close(compile(doubled)(table, integers(ids)), expected));
        const auto by_columns = [&](const Tensor& columns, const Tensor& which) {
          return doubled(columns.transpose(0, 1), which);
        };
        CHECK(close(compile(by_columns)(table.transpose(0, 1).contiguous(), integers(ids)),
                    expected));
      }
    }
  }
}
