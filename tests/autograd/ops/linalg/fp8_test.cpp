#include <reel/core/map.hpp>

#include "support/test.hpp"

using namespace test;

namespace {

constexpr Fp8 everywhere{.least_rows = 0, .least_width = 0};

// The formats as their paper defines them (Micikevicius and others, 2022).
double value_of_code(int code, int fraction) {
  const int exponent = code >> fraction, bias = fraction == 3 ? 7 : 15;
  const double part = std::ldexp(code % (1 << fraction), -fraction);
  return exponent == 0 ? std::ldexp(part, 1 - bias) : std::ldexp(1 + part, exponent - bias);
}

struct Results {
  Tensor y, dx, dweight, dbias;
};

Results through(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& g) {
  Tape tape;
  const Tensor a = tape.watch(x), w = tape.watch(weight), b = tape.watch(bias);
  const Tensor y = linear(a, w, b);
  const Gradients all = tape.backward(y, {.upstream = g});
  return {y, all[a], all[w], all[b]};
}

// Whole numbers up to 2, which both formats hold, times a power of two for each row.
Tensor exact(int64_t rows, int64_t columns, int spread) {
  return (randint(-2, 3, {rows, columns}, device()) *
          exp2(randint(0, spread + 1, {rows, 1}, device()).to(DType::float32)));
}

void check_exact(int64_t rows, int64_t in, int64_t out, DType type = DType::bfloat16) {
  INFO(rows, " rows, from ", in, " to ", out, " in ", to_string(type));
  const Tensor x = exact(rows, in, 1), weight = exact(out, in, 1), g = exact(rows, out, 1) / 64;
  const Tensor bias = exact(1, out, 0)[0];
  const auto wide = [](const Tensor& a) { return a.to(DType::float64); };
  const Results wanted = through(wide(x), wide(weight), wide(bias), wide(g));
  const Autocast mixed(type, everywhere);
  const Results got = through(x, weight, bias, g);
  CHECK(got.y.dtype() == type);
  CHECK(allclose(wide(got.y), wanted.y, {.rtol = 0x1p-7, .atol = 0}));
  CHECK(allclose(wide(got.dx), wanted.dx, {.rtol = 0x1p-7, .atol = 0}));
  CHECK(equal(wide(got.dweight), wanted.dweight));
  CHECK(equal(wide(got.dbias), wanted.dbias));
}

double relative_error(const Tensor& got, const Tensor& wanted) {
  return (norm(got.to(DType::float32) - wanted) / norm(wanted)).item();
}

}  // namespace

TEST_CASE("FP8 rounds to the nearest, ties to even, and saturates") {
  for (const auto& [fraction, most] : {std::pair{3, 0x7e}, {2, 0x7b}}) {
    Values numbers{1e30, inf, not_a_number}, codes{1.0 * most, 1.0 * most, 127};
    for (int code = 0; code < most; ++code) {
      const double low = value_of_code(code, fraction),
                   gap = value_of_code(code + 1, fraction) - low;
      numbers.insert(numbers.end(), {low, low + gap * 0.49, low + gap / 2, -low - gap * 0.51});
      for (const int wanted : {code, code, code + code % 2, 129 + code}) codes.push_back(wanted);
    }
    for (const auto& [type, copies] : {std::pair{DType::float32, 1},
                                       {DType::float64, 1},
                                       {DType::float32, 600},
                                       {DType::float64, 600}}) {
      Map map("fp8");
      const Tensor x = make(numbers, {numbers.size()}, type).repeat({copies, 1});
      const Expr value = map.read(x.array());
      const Tensor bytes(
          map.result((fraction == 3 ? e4m3_code(value) : e5m2_code(value)).to(DType::uint8)));
      CHECK(close(bytes[copies - 1], codes));
    }
  }
}

TEST_CASE("an FP8 layer is exact for numbers that FP8 holds, at sizes around each edge") {
  manual_seed(0);
  for (const int64_t rows : {1, 15, 16, 129, 300}) {
    check_exact(rows, 16, 144);
    check_exact(rows, 272, 32, DType::float16);
  }
  check_exact(3, 16, 16'400);
  for (const int64_t rows : {2561, 4100, 7681}) check_exact(rows, on_cpu() ? 16 : 256, 256);
}

// Rounding to 4 and 3 significant bits errs by about 2.7% and 5.4%.
TEST_CASE("an FP8 layer has FP8's error, whatever the sizes of its rows") {
  manual_seed(0);
  const TensorOptions options{.device = device()};
  const Tensor sizes = exp(randn({200, 1}, options) * 4);
  const Tensor x = randn({200, 64}, options) * sizes, weight = randn({48, 64}, options) / 1000;
  const Tensor bias = zeros({48}, options), g = randn({200, 48}, options) / sizes * 1e-7;
  const Results wanted = through(x, weight, bias, g);
  const Autocast mixed(DType::bfloat16, everywhere);
  const Results got = through(x, weight, bias, g);
  CHECK(relative_error(got.y / sizes, wanted.y / sizes) == doctest::Approx(0.038).epsilon(0.007));
  CHECK(relative_error(got.dx * sizes, wanted.dx * sizes) == doctest::Approx(0.06).epsilon(0.01));
  CHECK(relative_error(got.dweight, wanted.dweight) == doctest::Approx(0.06).epsilon(0.01));
  for (const double bad : {inf, not_a_number}) {
    const Results spoilt = through(x, weight, bias, select_scatter(g, g[0] * bad, 0, 7));
    CHECK(!all(isfinite(spoilt.dweight)).item<bool>());
  }
  CHECK(close(through(x * 0, weight, bias, g * 0).dweight, Values(weight.numel(), 0)));
}

TEST_CASE("a layer that FP8 does not suit stays in 16 bits, and says why") {
  const Tensor x = randn({32, 32}, {.device = device()});
  const auto route = [&](const Fp8& fp8, int64_t out) {
    auto step = compile([&] {
      const Autocast mixed(DType::bfloat16, fp8);
      return linear(x, x.slice(0, 0, out));
    });
    const Tensor y = step();
    const Autocast plain;
    CHECK(equal(y, linear(x, x.slice(0, 0, out))));
    return step.explain();
  };
  CHECK(route({}, 32).find("fp8, since the layer is too small") != std::string::npos);
  CHECK(route(everywhere, 24).find("not a multiple of 16") != std::string::npos);
  CHECK(throws([] { const Autocast mixed(DType::float32, Fp8()); }, "FP8 goes with bfloat16"));
}

TEST_CASE("FP8 training learns, and resumes to the same bits, compiled and checkpointed") {
  const Folder folder;
  const auto run = [&](int first, int end, const std::string& name) {
    manual_seed(0);
    const Tensor x = randn({96, 32}, {.device = device()});
    nn::Sequential net(nn::Linear(32, 64), gelu, nn::Linear(64, 32));
    nn::move_to(net, device());
    optim::AdamW adamw(nn::parameters(net), {.lr = 0.01, .bfloat16_state = true});
    training::Checkpoint saved(folder.path(name));
    saved.add("model", net).add("optimizer", adamw).resume();
    auto step = compile([&] {
      const Autocast mixed(DType::bfloat16, everywhere);
      Tape tape;
      Tensor loss = losses::mse(checkpoint([&](const Tensor& a) { return net(a); }, x), x);
      adamw.step(tape.backward(loss));
      return loss;
    });
    Tensor loss;
    for (int i = first; i < end; ++i) loss = step();
    saved.save();
    CHECK(step.explain().find("to fp8") != std::string::npos);
    return loss.item();
  };
  const double whole = run(0, 60, "whole");
  CHECK(whole < 0.05);
  CHECK(run(0, 20, "cut") > whole);
  CHECK(run(20, 60, "cut") == whole);
}
