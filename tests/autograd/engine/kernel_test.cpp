#include "support/test.hpp"

using namespace test;

namespace {

// y = scale * x + step * position
const KernelSource ramp{
    .cpu =
        [](const KernelArguments& a) {
          for (int64_t i = 0; i < a.numbers[0].integer(); ++i) {
            a.outputs[0].data<float>()[i] =
                static_cast<float>(a.inputs[0].data<float>()[i] * a.numbers[1].value()) +
                static_cast<float>(i);
          }
        },
    .cuda = R"(
      extern "C" __global__ void kernel(const float* x, float* y, long long count, double scale) {
        const long long i = blockIdx.x * 256LL + threadIdx.x;
        if (i < count) y[i] = x[i] * scale + i;
      })"};

Tensor ramped(const Tensor& x, double scale) {
  return Kernel("ramp", ramp)({x}, {.outputs = {{x.shape()}}, .numbers = {x.numel(), scale}})[0];
}

}  // namespace

TEST_CASE("a user's kernel gets contiguous arrays and its numbers") {
  CHECK(close(ramped(make({1, 2, 3, 4}, {2, 2}).transpose(0, 1), 10), {10, 31, 22, 43}));
  CHECK(close(ramped(zeros({257}, {.device = device()}), 1)[256], {256}));
  CHECK(ramped(zeros({0}, {.device = device()}), 1).numel() == 0);
}

TEST_CASE("a user's kernel runs in a compiled step, with a gradient and a number that changes") {
  auto step = compile([](const Tensor& x, double scale) {
    return gradient_of(
        [&](const Tensor& y) {
          return square(record("ramp", ramped(y, scale).array(), {y},
                               [scale](Backward& b) { b.give(0, b.upstream() * scale); }));
        },
        x + 1);
  });
  for (const double s : {2.0, 2.0, 2.0, 3.0, 4.0, 5.0})
    CHECK(close(step(make({0, 1}), s), {2 * s * s, 2 * s * (2 * s + 1)}));
  CHECK(step.statistics().recorded == 1);
  CHECK(step.explain().find("ramp") != std::string::npos);
}

TEST_CASE("a kernel that cannot run says why") {
  const Tensor x = make({1});
  CHECK(throws([&] { Kernel("none", {})({x}, {.outputs = {{{1}}}}); },
               "none: the kernel has no code for"));
  CHECK(throws([&] { Kernel("ramp", ramp)({x}, {}); }, "needs an input and an output"));
  CHECK(throws([&] { Kernel("ramp", ramp)({x}, {.outputs = {{{1}}}, .threads = 2000}); },
               "2000 threads"));
}

TEST_CASE("CUDA source that is wrong says why" * doctest::skip(on_cpu())) {
  const auto run = [](const std::string& source) {
    return [=] {
      Kernel("mine", {.cuda = source})({make({1})}, {.outputs = {{{1}}}, .numbers = {0.5}});
    };
  };
  CHECK(throws(run("nonsense;"), "(1): error"));
  CHECK(throws(run("__global__ void other() {}"), "function named kernel"));
  CHECK(throws(run(R"(extern "C" __global__ void kernel(float*, float*, float) {})"),
               "as long long or double"));
}
