// Single operations on tensors: masks beside a plain copy, the cost of a small operation, and the
// general kernels.
#include <reel/reel.hpp>

#include "bench.hpp"

namespace bench {

using namespace reel;

namespace {

constexpr int64_t mask_bytes = 256 << 20;  // far more than any cache
constexpr int chain_length = 1000;

using MaskOperation = Tensor (*)(const Tensor&, const Tensor&);

auto on_masks(MaskOperation op) {
  return [op](Device device) -> Unit {
    const auto mask = [=] { return Tensor(random_mask({mask_bytes}, 0.5, device)); };
    return [op, a = mask(), b = mask()] { op(a, b); };
  };
}

// `clone` of a large contiguous tensor is memcpy on each thread, or cudaMemcpy.
Workload copy() {
  return {.name = "copy",
          .make = on_masks([](const Tensor& a, const Tensor&) { return a.clone(); }),
          .bytes = 2 * mask_bytes};
}

Workload beside_copy(const char* name, int inputs, MaskOperation op) {
  return {.name = name, .make = on_masks(op), .bytes = (inputs + 1) * mask_bytes, .baseline = copy};
}

// Equal numbers of four kinds of operation, on 16 elements. Each is recorded and none reuses a
// buffer.
auto small_operations(bool with_backward) {
  return [=](Device device) -> Unit {
    const auto weight = std::make_shared<Parameter>(rand({16}, {.device = device}));
    return [=] {
      Tape tape;
      Tensor x = *weight;
      for (int i = 0; i < chain_length; i += 4) {
        const Tensor product = x * *weight;
        const Tensor shifted = product + 0.5;
        const Tensor squashed = tanh(shifted);
        x = squashed - product;
      }
      if (with_backward) tape.backward(sum(x));
    };
  };
}

Workload on_matrix(const char* name, Tensor (*op)(const Tensor&)) {
  return {name, [op](Device device) -> Unit {
            return [op, x = randn({2048, 2048}, {.device = device})] { op(x); };
          }};
}

// What an embedding's backward does.
Unit index_add_rows(Device device) {
  return
      [table = zeros({1000, 512}, {.device = device}), index = randint(0, 1000, {8192}, device),
       rows = randn({8192, 512}, {.device = device})] { return index_add(table, 0, index, rows); };
}

}  // namespace

std::vector<Workload> tensor_workloads() {
  return {
      copy(),
      beside_copy("logical-not", 1, [](const Tensor& a, const Tensor&) { return logical_not(a); }),
      beside_copy("logical-and", 2,
                  [](const Tensor& a, const Tensor& b) { return logical_and(a, b); }),
      beside_copy("logical-or", 2,
                  [](const Tensor& a, const Tensor& b) { return logical_or(a, b); }),
      beside_copy("logical-xor", 2,
                  [](const Tensor& a, const Tensor& b) { return logical_xor(a, b); }),
      beside_copy("mask-equal", 2, [](const Tensor& a, const Tensor& b) { return a == b; }),
      beside_copy("mask-not-equal", 1, [](const Tensor& a, const Tensor&) { return a != true; }),
      {.name = "small-op", .make = small_operations(false), .operations = chain_length},
      {.name = "small-op-backward", .make = small_operations(true), .operations = chain_length},
      on_matrix("transpose", [](const Tensor& x) { return x.transpose(0, 1).contiguous(); }),
      on_matrix("gelu", [](const Tensor& x) { return gelu(x); }),
      on_matrix("sum", [](const Tensor& x) { return sum(x, 1); }),
      on_matrix("argmax", [](const Tensor& x) { return argmax(x, 1); }),
      on_matrix("cumsum", [](const Tensor& x) { return cumsum(x, 1); }),
      on_matrix("sort", [](const Tensor& x) { return sort(x).values; }),
      on_matrix("topk", [](const Tensor& x) { return topk(x, 10).values; }),
      on_matrix("masked-select", [](const Tensor& x) { return masked_select(x, x > 0); }),
      {"index-add", index_add_rows}};
}

}  // namespace bench
