// The splitting of calls that are too large for a kernel, tried with small limits. huge_test.cpp
// has the real ones.
#include <reel/autograd/ops/neural/convolution_pieces.hpp>

#include "support/entries.hpp"
#include "support/golden.hpp"

using namespace test;

namespace {

Tensor sample(const Shape& shape, uint64_t seed) {
  return make(random_values(shape.product(), seed), shape);
}

}  // namespace

TEST_CASE("a convolution in pieces, and its gradients") {
  // Some windows lie wholly in the padding, and some inputs in no window.
  const ConvOptions options{.stride = {2, 4}, .padding = {6, 1}, .dilation = {2, 1}, .groups = 2};
  const Tensors inputs{sample({3, 9, 12, 4}, 1), sample({6, 2, 3, 2}, 2), sample({6}, 3)};
  Tape tape;
  const Tensor x = tape.watch(inputs[0].to(DType::float64));
  const Tensor weight = tape.watch(inputs[1].to(DType::float64));
  const Tensor y = conv2d(x, weight, inputs[2], options);
  const Tensor upstream = sample(y.shape(), 4);
  const Gradients gradients = tape.backward(y, {.upstream = upstream.to(DType::float64)});
  const Tensors expected{y, gradients[x], gradients[weight]};

  for (const int64_t most : {1200, 300, 20}) {
    for (int pass = 0; pass < 3; ++pass) {
      INFO("at most ", most, ", pass ", pass);
      const auto run = [&](Tensors arrays) {  // y, x, the weight and the bias
        arrays[pass] = full_like(arrays[pass], not_a_number);
        detail::dispatch_in_pieces({.pass = static_cast<call::Convolution::Pass>(pass),
                                    .x = arrays[1].array(),
                                    .weight = arrays[2].array(),
                                    .bias = pass == 0 ? arrays[3].array() : Array(),
                                    .y = arrays[0].array(),
                                    .stride = {2, 4},
                                    .padding = {6, 1},
                                    .dilation = {2, 1},
                                    .groups = 2},
                                   most);
        return arrays[pass];
      };
      const Tensors arrays{upstream, inputs[0], inputs[1], inputs[2]};
      CHECK(close(run(arrays), values_of(expected[pass])));
      CHECK(close(compile(run)(arrays), values_of(expected[pass])));
    }
  }
}
