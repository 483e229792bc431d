// What a compiled step computes, against the same function run plainly.
#include "support/compiled.hpp"

using namespace test;

namespace {

Tensor sample(const Shape& shape, uint64_t seed, DType type = DType::float32) {
  return make(random_values(shape.product(), seed), shape, type);
}

// Square matrices go through operations, views and updates in place, as the seed chooses.
Tensor random_program(uint64_t seed, const Tensor& input, Parameter& state) {
  Random random(seed);
  const int64_t n = input.size(0);
  Tensors pool{input, state.value().clone()};
  const auto any = [&] {
    return pool[random.integer(std::max<int64_t>(0, std::ssize(pool) - 4), std::ssize(pool))];
  };
  for (int i = 0; i < 16; ++i) {
    const Tensor a = any();
    const Tensor b = pool[random.integer(0, std::ssize(pool))];
    const std::vector<std::function<Tensor()>> choices{
        [&] { return a + b; },
        [&] { return tanh(a * b) * 2; },
        [&] { return relu(a - 0.25); },
        [&] { return a.transpose(0, 1) + a; },
        [&] { return a.flip(1); },
        [&] { return a[0] * 0.5 + b; },
        [&] { return a - mean(b, 0); },
        [&] { return a - mean(b, 1, true); },
        [&] { return relu(matmul(tanh(a), tanh(b))); },
        [&] { return matmul(tanh(a), tanh(b)) + a; },
        [&] { return (a.flatten() * 0.5).reshape({n, n}); },
        [&] { return slice_scatter(a + 1, b[1], 0, 2, 4); },
        [&] { return cat({a.slice(1, 3), b.slice(1, 0, 3) * 2}, 1); },
        [&] { return a - amax(b, 1, true); },
        [&] { return a * rsqrt(mean(square(b), 1, true) + 1); },
        [&] { return softmax(a, random.integer(0, 2) == 0 ? 0 : 1) + b; },
        [&] { return roll(a, random.integer(1, n), random.integer(0, 2) == 0 ? 0 : 1) - b; },
        [&] { return pad(a.slice(1, 2, -1), 1, 1, 2, 0.5) * 0.5 + b; },
        [&] { return stack({a, b * 0.5}, 2).flatten(1).slice(1, 3, 3 + n); },
        [&] {
          return stack({a, b}, 0).slice(1, 0, 4).flatten(0, 1).repeat({2, 1}).slice(0, 1, 1 + n);
        },
        [&] { return repeat_interleave(a * 0.5, 2, 0).slice(0, 1, 1 + n) + b; },
        [&] { return sum(stack({a, b, a}, 1), 1) * 0.25; },
        [&] { return index_select(a, 0, arange(n, device()) * 5 % n) + b; },
        [&] { return (a * 0.5).flatten().unfold(0, n, n - 1).slice(0, 0, n) + (b + 1).diagonal(); },
        [&] {
          return gradient_of(
              [&](const Tensor& x) {
                return x.slice(1, 1) * tanh(x.slice(1, 0, -1)) * b.slice(1, 1);
              },
              tanh(a));
        },
        [&] {
          return gradient_of([&](const Tensor& x) { return rms_norm(x, b[0], 0.5) * tanh(b); }, a);
        },
        [&] { return dropout(a, 0.5); },
        [&] { return layer_norm(a, b[0], b[1], 0.1); },
        [&] { return batch_norm(a, b[0], b[1], {.eps = 0.1}).output; },
        [&] {
          Tensor old = state * 1;
          state.assign(a.transpose(0, random.integer(0, 2) == 0 ? 0 : 1) * 0.5);
          return old;
        },
        [&] { return state.value().transpose(0, 1) - a; }};
    pool.push_back(choices[random.integer(0, std::ssize(choices))]());
  }
  return joined({pool.back(), any(), pool[pool.size() / 2], state});
}

}  // namespace

TEST_CASE("a chain of element-wise operations is one call, with the same bits") {
  for (const DType type : {DType::float32, DType::bfloat16, DType::float64, DType::int8}) {
    const auto chain = [](const Tensor& x, const Tensor& row) {
      const Tensor unused = cumsum(x, 0);
      const Tensor y = (x * 100 + row).flatten(0, 1);
      return maximum(y * y - 3, y).to(DType::float64) / 3;
    };
    CHECK(check_compiled(chain, 0, sample({3, 5, 7}, 1, type), sample({7}, 2, type)) == 1);
  }
}

TEST_CASE("a chain too long for one program is cut") {
  const auto chain = [](Tensor x) {
    for (int i = 0; i < 100; ++i) x = sin(x) * (1 + i * 0.01);
    return x;
  };
  const int64_t calls = check_compiled(chain, 0, sample({50}, 1));
  CHECK((calls > 1 && calls < 10));
}

TEST_CASE("a chain is fused into the sum of its columns, and into a product") {
  for (const Shape& shape : {Shape{3, 8}, Shape{200, 24}, Shape{1500, 1100}, Shape{70, 37}}) {
    const Tensor x = sample(shape, 1);
    const Values expected = values_of(sum(square(x.to(DType::float64)) + 1, 0));
    auto sums = compile([](const Tensor& x) { return sum(x * x + 1, 0); });
    CHECK(close(sums(x), expected, 1e-6));
    CHECK(sums.statistics().calls == 1);
  }
  const auto residual = [](const Tensor& x, const Tensor& w) { return linear(x, w, w[0]) + x; };
  CHECK(check_compiled(residual, 1e-5, sample({2, 5, 8}, 1), sample({8, 8}, 2)) == 1);
  const auto rectified = [](const Tensor& x, const Tensor& w) { return relu(linear(x, w, w[0])); };
  const Tensor x = select_scatter(sample({256, 128}, 1), not_a_number, 0, 1);
  CHECK(check_compiled(rectified, 1e-5, x, sample({128, 128}, 2)) == 1);
  const auto both = [](const Tensor& x, const Tensor& w) { return relu(linear(x, w, w[0]) + x); };
  check_compiled(both, 1e-13, sample({70, 72}, 1, DType::float64),
                 sample({72, 72}, 2, DType::float64));
  check_compiled(rectified, 1e-2, x.to(DType::bfloat16), sample({128, 128}, 2, DType::bfloat16));
}

TEST_CASE("fused dropout draws the same numbers") {
  for (const Shape& shape : {Shape{1}, Shape{3, 7}, Shape{5, 6}, Shape{33, 64}}) {
    const auto twice = [](const Tensor& x) {
      return dropout(dropout(x + x[0], 0.3), 0.5) + rand_like(x);
    };
    check_compiled(twice, 0, sample(shape, 1));
  }
}

TEST_CASE("random programs give what they give plainly") {
  for (uint64_t seed = 0; seed < (device().is_cpu() ? 1000 : 24); ++seed) {
    INFO(seed);
    const int64_t n = seed % 2 == 0 ? 8 : 9;
    Parameter state = Parameter::buffer(zeros({n, n}, {.device = device()}));
    const auto program = [&](const Tensor& x, const Tensor& start) {
      state.assign(start);
      return random_program(seed, x, state);
    };
    check_compiled(program, 2e-4, sample({n, n}, seed), sample({n, n}, seed + 1000));
  }
}

TEST_CASE("memory is planned: a long chain needs room for few of its values") {
  auto chain = compile([&](Tensor x) {
    for (int i = 0; i < 20; ++i) x = cumsum(x, 1);
    return x;
  });
  const Tensor x = zeros({32768, 256}, {.device = device()});
  CHECK(close(sum(chain(x)), {0}));
  CHECK(chain.statistics().working_bytes < 4 * x.numel() * 4);
}
