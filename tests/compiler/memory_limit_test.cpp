// The reference is the same step without a limit.
#include "support/test.hpp"

using namespace test;

namespace {

struct Outcome {
  Values weights;
  int64_t bytes;
  std::string route;
};

using Build = std::function<nn::Sequential()>;

Outcome train(const Build& build, const Shape& shape, int64_t limit) {
  manual_seed(0);
  nn::Sequential net = build();
  nn::move_to(net, device());
  optim::AdamW adamw(nn::parameters(net));
  auto step = compile(
      [&](const Tensor& x, double factor) {
        const Autocast precision(on_cpu() ? DType::float32 : DType::bfloat16);
        Tape tape;
        adamw.step(tape.backward(mean(square(net(x * factor) - 1))));
      },
      {.memory_limit = limit});
  for (const double factor : {1.0, 1.5, 2.0, 2.5}) step(randn(shape, {.device = device()}), factor);
  std::vector<Tensor> all;
  for (const auto& [name, tensor] : nn::state_dict(net))
    all.push_back(tensor.flatten().to(DType::float64));
  return {values_of(cat(all)), step.statistics().working_bytes, step.explain()};
}

void check_limits(const Build& build, const Shape& shape) {
  const Outcome usual = train(build, shape, 0);
  CHECK(usual.route.find("recomputed") == std::string::npos);
  CHECK(train(build, shape, usual.bytes).route == usual.route);
  for (const int64_t limit : {usual.bytes * 3 / 4, usual.bytes / 2}) {
    const Outcome limited = train(build, shape, limit);
    CHECK(limited.bytes <= limit);
    CHECK(limited.route.find("recomputed") != std::string::npos);
    CHECK(close(limited.weights, usual.weights));
  }
}

nn::Sequential repeated(int count, const Build& block) {
  nn::Sequential net;
  for (int i = 0; i < count; ++i) net.add(block());
  return net;
}

int64_t count_of(const std::string& text, const std::string& words) {
  int64_t count = 0;
  for (size_t at = 0; (at = text.find(words, at)) != std::string::npos; ++at) ++count;
  return count;
}

}  // namespace

TEST_CASE("a memory limit changes no bit of a Transformer with dropout") {
  check_limits(
      [] {
        return nn::Sequential(nn::TransformerEncoder(32, 2, 8, {.activation = gelu}),
                              nn::Linear(32, 32));
      },
      {32, 64, 32});
}

TEST_CASE("a memory limit changes no bit of convolutions with running statistics") {
  const auto block = [] {
    return nn::Sequential(nn::Conv2d(8, 8, 3, {.padding = 1}), nn::BatchNorm(8), silu);
  };
  check_limits([&] { return repeated(12, block); }, {16, 32, 32, 8});
}

TEST_CASE("a memory limit changes no bit of a step of thousands of kernels") {
  const auto block = [] { return nn::Sequential(nn::Linear(16, 16), nn::LayerNorm(16)); };
  check_limits([&] { return repeated(250, block); }, {256, 16});
}

TEST_CASE("a memory limit recomputes activations before matmuls" * doctest::skip(!on_cpu())) {
  const auto build = [] {
    return repeated(8, [] { return nn::Sequential(nn::Linear(128, 128), nn::LayerNorm(128)); });
  };
  const Outcome usual = train(build, {2048, 128}, 0);
  const Outcome limited = train(build, {2048, 128}, usual.bytes * 4 / 5);
  CHECK(count_of(limited.route, "recomputed layer_norm") > 0);
  CHECK(count_of(limited.route, "recomputed matmul") == 0);
}

TEST_CASE("a memory limit that cannot be met is an error, which changes nothing") {
  nn::Linear layer(1024, 1024);
  nn::move_to(layer, device());
  const Values before = values_of(layer.bias);
  optim::AdamW adamw(nn::parameters(layer));
  const auto step = [&] {
    Tape tape;
    adamw.step(tape.backward(sum(square(layer(ones({4, 1024}, {.device = device()}))))));
  };
  CHECK(throws([&] { compile(step, {.memory_limit = 1 << 20})(); },
               "the memory limit is 1 MiB, but even with recomputing the step needs"));
  CHECK(close(layer.bias, before));
  CHECK(throws([&] { compile(step, {.memory_limit = -1}); }, "the memory limit is -1"));
}
