#include "support/golden.hpp"

using namespace test;

namespace {

Tensor sample(const Shape& shape, uint64_t seed) {
  return make(random_values(shape.product(), seed), shape);
}

DType fused_type() { return on_cpu() ? DType::float32 : DType::float16; }

}  // namespace

TEST_CASE("generating with a cache gives what attention to the whole sequence does") {
  nn::GroupedQueryAttention attention(64, 4, {.kv_heads = 2, .rotary = RotaryOptions()});
  nn::move_to(attention, device());
  const Tensor x = sample({2, 80, 64}, 1);
  nn::KeyValueCache cache(2, 2, 4096, 16, {fused_type(), device()});
  Tensors parts{attention(x.slice(1, 0, 60), cache, 0)};
  auto step = compile([&](const Tensor& token, const Tensor& position) {
    return attention(token, cache, position);
  });
  for (int64_t t = 60; t < 80; ++t) parts.push_back(step(x.slice(1, t, t + 1), integers({t})[0]));
  CHECK(close(cat(parts, 1), values_of(attention(x, {.causal = true})), on_cpu() ? 1e-5 : 5e-3));
  CHECK(step.statistics().recorded == 1);
  CHECK(step.statistics().widened == 0);
  CHECK(step.statistics().working_bytes < cache.keys.numel() / 4);
}

TEST_CASE("each sample of a cache may be at its own position") {
  nn::KeyValueCache cache(2, 1, 4, 8, {fused_type(), device()});
  const Tensor none = zeros({2, 1, 1, 8}, {.device = device()});
  const auto mean_so_far = [&](double value, const Tensor& position) {
    return cache.attend(none, none, none + value, position).select(3, 0);
  };
  CHECK(close(mean_so_far(2, integers({0, 0})), {2, 2}));
  CHECK(close(mean_so_far(6, integers({1, 0})), {4, 6}));
  CHECK(close(mean_so_far(1, integers({2, 1})), {3, 3.5}, 1e-3));
}

TEST_CASE("a cache refuses to overflow, and to lose a gradient") {
  nn::KeyValueCache cache(1, 1, 4, 8, {fused_type(), device()});
  const Tensor x = sample({1, 1, 2, 8}, 1);
  CHECK(throws([&] { cache.attend(x, x, x, 3); }, "the cache is full"));
  CHECK(throws([&] { cache.attend(x, x.slice(3, 4), x.slice(3, 4), 0); },
               "do not fit a cache of [1, 1, 4, 8]"));
  Tape tape;
  CHECK(throws([&] { cache.attend(x, tape.watch(x), x, 0); }, "no gradient"));
}

TEST_CASE("a cache in 16 bits is not copied, and takes a query for each key") {
  nn::KeyValueCache cache(1, 2, 4096, 16, {DType::bfloat16, device()});
  const Tensor x = sample({1, 2, 1, 16}, 1);
  auto step = compile([&](const Tensor& at) { return cache.attend(x, x, x, at); });
  CHECK(close(step(integers({0})), values_of(x)));  // the only value
  CHECK(step.statistics().working_bytes < cache.keys.numel() / 4);
  CHECK(throws([&] { cache.attend(sample({1, 2, 3, 16}, 2), x, x, 1); }, "one for each"));
}
