// Attention with each of its options, against a softmax whose scores and visibility are written
// out on the host.
#
#include "support/golden.hpp"

using namespace test;

namespace {

using Sees = std::function<bool(int64_t sample, int64_t query, int64_t key)>;

constexpr auto everything = [](int64_t, int64_t, int64_t) { return true; };

DType fused_type() { return on_cpu() ? DType::float32 : DType::float16; }

Tensor sample(const Shape& shape, uint64_t seed) {
  return tensor(random_values(shape.product(), seed), shape, device()).to(DType::float32);
}

Tensor visibility(const Shape& scores, const Sees& sees) {
  Values seen;
  for (int64_t b = 0; b < scores[0]; ++b) {
    for (int64_t i = 0; i < scores[2]; ++i) {
      for (int64_t j = 0; j < scores[3]; ++j) seen.push_back(sees(b, i, j) ? 1 : 0);
    }
  }
  return make(seen, scores.with(1, 1), DType::boolean);
}

// `factors` multiply the weights.
Tensor plain_attention(const Tensors& x, const Sees& sees, const Tensor& bias = {},
                       const Operand& factors = 1) {
  const int64_t sharers = x[0].size(1) / x[1].size(1);
  Tensor scores = matmul(x[0], repeat_interleave(x[1], sharers, 1).transpose(2, 3)) /
                  std::sqrt(static_cast<double>(x[0].size(3)));
  if (bias.defined()) scores = scores + bias;
  const Tensor weights = softmax(where(visibility(scores.shape(), sees), scores, -inf));
  return matmul(weights * factors, repeat_interleave(x[2], sharers, 1));
}

Tensors results_of(const Forward& f, Tensors inputs, DType type) {
  Tape tape;
  for (Tensor& x : inputs) x = tape.watch(x.to(type));
  Tensors results{f(inputs)};
  const Gradients gradients =
      tape.backward(results[0], {.upstream = sample(results[0].shape(), 99).to(type)});
  for (const Tensor& x : inputs) results.push_back(gradients[x]);
  return results;
}

void check_close(const Tensors& got, const Tensors& expected, double most) {
  for (size_t i = 0; i < got.size(); ++i) {
    INFO("result ", i, " of ", to_string(got[0].shape()));
    CHECK(norm(got[i] - expected[i]).item<double>() <
          most * std::max(1.0, norm(expected[i]).item<double>()));
  }
}

// In the fused form and in the composed one.
void check_attention(const Forward& f, const Forward& reference, const Tensors& inputs) {
  const Tensors expected = results_of(reference, inputs, DType::float64);
  check_close(results_of(f, inputs, DType::float64), expected, 1e-12);
  auto step = compile([&](const Tensors& x) { return results_of(f, x, fused_type()); });
  const Tensors got = step(inputs);
  check_close(got, expected, on_cpu() ? 1e-5 : 3e-3);
  CHECK(step.explain().find("declined: attention") == std::string::npos);
  CHECK(close(joined(step(inputs)), values_of(joined(got))));
  check_close(results_of(f, inputs, DType::bfloat16), expected, 2e-2);
}

Tensors operands(const Shape& queries, int64_t keys, int64_t key_heads = 2) {
  const Shape shape = queries.with(1, key_heads).with(2, keys);
  return {sample(queries, 1), sample(shape, 2), sample(shape, 3)};
}

void check_options(const Tensors& inputs, const AttentionOptions& options, const Sees& sees) {
  check_attention(
      [&](const Tensors& x) { return scaled_dot_product_attention(x[0], x[1], x[2], options); },
      [&](const Tensors& x) { return plain_attention(x, sees); }, inputs);
}

}  // namespace

TEST_CASE("attention at the edges of its tiles") {
  for (const auto& [queries, keys] :
       {std::pair{1, 1}, {1, 200}, {3, 65}, {64, 128}, {129, 63}, {200, 257}})
    check_options(operands({2, 4, queries, 64}, keys), {}, everything);
}

TEST_CASE("attention with heads of any size up to 256") {
  for (const int64_t size : {5, 72, 128, 136, 256}) {
    check_options(operands({1, 2, 70, size}, 131), {.causal = true},
                  [](int64_t, int64_t i, int64_t j) { return j <= i; });
  }
  Tensors narrow = operands({1, 2, 9, 24}, 11);
  narrow[2] = narrow[2].slice(3, 0, 10);
  check_options(narrow, {}, everything);
}

TEST_CASE("attention in a window, and from an offset") {
  const Tensors x = operands({2, 2, 150, 64}, 270);
  check_options(x, {.window = {40, 3}},
                [](int64_t, int64_t i, int64_t j) { return j >= i - 40 && j <= i + 3; });
  check_options(x, {.causal = true, .offset = 120},
                [](int64_t, int64_t i, int64_t j) { return j <= i + 120; });
  check_options(x, {.causal = true, .window = {.left = 70}, .offset = integers({-20, 200})},
                [](int64_t b, int64_t i, int64_t j) {
                  const int64_t own = i + (b == 0 ? -20 : 200);
                  return j <= own && j >= own - 70;
                });
}

TEST_CASE("attention within packed sequences") {
  // A number that comes again begins a new sequence.
  const auto run_of = [](int64_t b, int64_t i) { return (i + 30 * b) / 67; };
  Values ids;
  for (int64_t i = 0; i < 400; ++i)
    ids.push_back(static_cast<double>(run_of(i / 200, i % 200) % 2));
  for (const bool causal : {false, true}) {
    check_options(operands({2, 2, 200, 64}, 200),
                  {.causal = causal, .segments = make(ids, {2, 200}, DType::int32)},
                  [&](int64_t b, int64_t i, int64_t j) {
                    return run_of(b, i) == run_of(b, j) && (!causal || j <= i);
                  });
  }
}

TEST_CASE("what lies past attention's lengths has no effect") {
  const std::vector<int64_t> queries{130, 0, 64, 7};
  const std::vector<int64_t> keys{70, 140, 0, 129};
  const auto spoiled = [](const Tensor& x, const std::vector<int64_t>& lengths) {
    return where(length_mask(integers(lengths), x.size(2)).reshape({4, 1, -1, 1}), x, not_a_number);
  };
  check_attention(
      [&](const Tensors& x) {
        return scaled_dot_product_attention(
            spoiled(x[0], queries), spoiled(x[1], keys), spoiled(x[2], keys),
            {.lengths = integers(keys), .query_lengths = integers(queries)});
      },
      [&](const Tensors& x) {
        return plain_attention(
            x, [&](int64_t b, int64_t i, int64_t j) { return i < queries[b] && j < keys[b]; });
      },
      operands({4, 2, 130, 64}, 140));
}

TEST_CASE("attention with a boolean mask and a bias that learns") {
  const Sees sees = [](int64_t b, int64_t i, int64_t j) {
    return i != 5 && (b + 3 * i + j * j) % 4 != 0;
  };
  for (const Shape& shape : {Shape{2, 2, 70, 133}, Shape{2, 70, 133}, Shape{2, 1, 1, 133}}) {
    Tensors inputs = operands({2, 2, 70, 64}, 133);
    inputs.push_back(sample(shape, 4));
    const Tensor mask = visibility({2, 2, 70, 133}, sees);
    check_attention(
        [&](const Tensors& x) {
          return scaled_dot_product_attention(x[0], x[1], x[2], {.mask = mask, .bias = x[3]});
        },
        [&](const Tensors& x) { return plain_attention(x, sees, x[3]); }, inputs);
  }
}

TEST_CASE("attention with scores by distance") {
  std::vector<int64_t> places;
  for (int64_t i = 0; i < 70; ++i) {
    for (int64_t j = 0; j < 90; ++j) places.push_back(i * 159 + j - i + 69);
  }
  for (const Shape& shape : {Shape{2, 2, 70, 159}, Shape{2, 1, 162}}) {
    Tensors inputs = operands({2, 2, 70, 64}, 90);
    inputs.push_back(sample(shape, 4));
    check_attention(
        [&](const Tensors& x) {
          return scaled_dot_product_attention(x[0], x[1], x[2],
                                              {.lengths = integers({90, 33}), .relative = x[3]});
        },
        [&](const Tensors& x) {
          const Tensor bias = index_select(
              x[3].slice(-1, 0, 159).expand({2, 2, 70, 159}).flatten(2), 2, integers(places));
          return plain_attention(
              x, [](int64_t b, int64_t, int64_t j) { return b == 0 || j < 33; },
              bias.unflatten(2, {70, 90}));
        },
        inputs);
  }
}

TEST_CASE("a huge finite mask over a whole row gives the mean of the values, and its gradient") {
  for (const double huge : {-1e30, -3.4e38}) {
    const Tensors x = operands({1, 2, 3, 64}, 70);
    Tape tape;
    const Tensor v = tape.watch(x[2].to(fused_type()));
    const Tensor y = scaled_dot_product_attention(x[0].to(fused_type()), x[1].to(fused_type()), v,
                                                  {.mask = full({70}, huge, {.device = device()})});
    CHECK(close(y.select(2, 1), values_of(mean(x[2], 2)), 2e-3));
    CHECK(close(tape.backward(sum(y))[v], Values(v.numel(), 3.0 / 70), 1e-3));
  }
}

TEST_CASE("attention's gradients are those of the weights that it dropped") {
  const Tensors inputs = operands({2, 2, 100, 128}, 128);
  const auto attend = [](const Tensors& x) {
    manual_seed(3);
    return scaled_dot_product_attention(x[0], x[1], x[2], {.dropout = 0.3});
  };
  const Tensor none = zeros_like(inputs[0]).to(fused_type());
  const Tensor identity = eye(128, options_of(none)).expand(inputs[1].shape());
  const Tensor kept = attend({none, identity, identity}) != 0;
  CHECK(close(mean(kept), {0.7}, 0.01));  // 5 deviations
  for (const int axis : {0, 1, 2, 3})     // neighbours agree by chance alone
    CHECK(close(mean(kept == roll(kept, 1, axis)), {0.58}, 0.016));
  const auto reference = [&](const Tensors& x) {
    return plain_attention(x, everything, {}, kept.to(DType::float64) / 0.7);
  };
  check_close(results_of(attend, inputs, fused_type()),
              results_of(reference, inputs, DType::float64), on_cpu() ? 1e-5 : 3e-3);
}

TEST_CASE("attention's gradient takes memory in proportion to the length") {
  const auto working_bytes = [](int64_t length) {
    auto step = compile([](const Tensor& q) {
      return gradient_of(
          [](const Tensor& x) { return scaled_dot_product_attention(x, x, x, {.causal = true}); },
          q);
    });
    step(zeros({1, 1, length, 64}, {fused_type(), device()}));
    return step.statistics().working_bytes;
  };
  CHECK(working_bytes(4096) < 5 * working_bytes(1024));
}

TEST_CASE("attention refuses options that do not fit") {
  const Tensors x = operands({2, 2, 3, 8}, 4);
  const auto refuses = [&](const AttentionOptions& options, const std::string& words) {
    return throws([&] { scaled_dot_product_attention(x[0], x[1], x[2], options); }, words);
  };
  CHECK(refuses({.relative = sample({4}, 1)}, "broadcast to [2, 2, 3, 6]"));
  CHECK(refuses({.bias = integers({1})}, "must be floating"));
  CHECK(refuses({.segments = integers({0, 0, 1})}, "as many queries as keys"));
  CHECK(refuses({.window = {.left = -1}}, "window"));
  CHECK(refuses({.offset = 0.5}, "not an integer"));
  CHECK(refuses({.query_lengths = integers({4, 1})}, "longer than its padded sequence"));
}

TEST_CASE("attention's gradient is not written over an operand that it still reads") {
  const Tensors x = operands({1, 2, 200, 64}, 200);
  const auto key_gradient = [&](bool compiled) {
    Parameter q(x[0].to(fused_type()));
    const Parameter k(x[1].to(fused_type()));
    const Tensor v = x[2].to(fused_type());
    const auto work = [&] {
      Tape tape;
      const Gradients gradients = tape.backward(sum(sin(scaled_dot_product_attention(q, k, v))));
      q.assign(gradients[q]);
      return gradients[k];
    };
    return compiled ? compile(work)() : work();
  };
  check_close({key_gradient(true)}, {key_gradient(false)}, on_cpu() ? 1e-5 : 3e-3);
}
