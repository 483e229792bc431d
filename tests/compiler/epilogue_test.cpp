// On Hopper, a 16-bit matmul runs the program that follows it. The inputs are small whole numbers,
// so that the matmuls are exact whichever kernel runs them.
#include "support/entries.hpp"
#include "support/golden.hpp"

using namespace test;

namespace {

Tensor whole_numbers(const Shape& shape, int64_t seed) {
  const Tensor i = arange(shape.product(), device()) + seed;
  return (i * i % 1009 % 3 - 1).reshape(shape).to(DType::float32);
}

// Returns the kernels that are left.
int64_t check_epilogue(const std::function<Tensors(const Tensors&)>& f, const Tensors& inputs,
                       DType type) {
  Tensors narrow;
  for (const Tensor& x : inputs) narrow.push_back(x.to(type));
  auto step = compile(f);
  for (int round = 0; round < 2; ++round) {  // the second is a graph
    manual_seed(round);
    const Tensors expected = f(narrow);
    manual_seed(round);
    const Tensors got = step(narrow);
    for (size_t i = 0; i < got.size(); ++i) {
      INFO("result ", i, " of ", to_string(got[0].shape()));
      const Tensor wide = expected[i].to(DType::float32);
      CHECK(amax(abs(got[i] - wide) / (1 + abs(wide))).item<double>() <=
            (got[i].rank() == 1 ? 1e-2 : 0));
    }
  }
  return step.statistics().calls;
}

}  // namespace

TEST_CASE("a matmul takes an activation, and keeps its input" *
          doctest::skip(!has_hopper_kernels())) {
  for (const auto& [rows, terms, columns] :
       {std::array{8192, 512, 2048}, {8321, 520, 2056}, {70001, 392, 248}}) {
    const Tensors x{whole_numbers({rows, terms}, 1), whole_numbers({columns, terms}, 2),
                    whole_numbers({columns}, 3)};
    for (const DType type : {DType::bfloat16, DType::float16}) {
      const auto activated = [](const Tensors& x) {
        const Tensor y = linear(x[0], x[1], x[2]);
        return Tensors{y, dropout(gelu(y / 16), 0.25)};
      };
      CHECK(check_epilogue(activated, x, type) <= 2);  // one counts the draw
    }
  }
}

TEST_CASE("a matmul takes an activation's gradient, and that of the bias" *
          doctest::skip(!has_hopper_kernels())) {
  const Tensors x{whole_numbers({8321, 520}, 1), whole_numbers({520, 2056}, 2),
                  whole_numbers({8321, 2056}, 3)};
  const auto backward = [](const Tensors& x) {
    Tape tape;
    const Tensor y = tape.watch(x[2]);
    const Tensor g = tape.backward(silu(y), {.upstream = matmul(x[0], x[1])})[y];
    return Tensors{g, sum(g, 0)};
  };
  CHECK(check_epilogue(backward, x, DType::bfloat16) == 2);  // one rounds the sums
}

TEST_CASE("a batch of matmuls takes a program, with a transposed left side" *
          doctest::skip(!has_hopper_kernels())) {
  const Tensors x{whole_numbers({9, 400, 1000}, 1), whole_numbers({9, 400, 2048}, 2),
                  whole_numbers({1000, 1}, 3)};
  const auto gated = [](const Tensors& x) {
    return Tensors{silu(matmul(x[0].transpose(1, 2), x[1])) * x[2]};
  };
  CHECK(check_epilogue(gated, x, DType::bfloat16) == 1);
}
