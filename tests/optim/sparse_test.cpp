// An embedding whose gradient is rows, against a dense one.
#include "support/test.hpp"

using namespace test;

namespace {

nn::Embedding table(bool sparse) {
  manual_seed(3);
  nn::Embedding made(9, 4, {.padding_idx = 8, .sparse = sparse});
  nn::move_to(made, device());
  return made;
}

Gradients gradients_of(const nn::Embedding& e, const Tensor& ids, bool is_tied = false) {
  Tape tape;
  const Tensor loss = sum(square(e(ids))) + sum(sin(e(ids.slice(0, 0, 1))));
  return tape.backward(is_tied ? loss + sum(e.weight) : loss);
}

}  // namespace

TEST_CASE("a sparse gradient reads as the dense one, and stays sparse when it is accumulated") {
  const nn::Embedding sparse = table(true), dense = table(false);
  const Tensor ids = integers({5, 1, 5, 8});
  for (const bool is_tied : {false, true}) {
    const auto total = [&](const nn::Embedding& e) {
      Gradients all = gradients_of(e, ids);
      CHECK(all[e.weight].shape() == Shape{9, 4});
      all += gradients_of(e, integers({2}), is_tied);
      return all /= 2;
    };
    CHECK(close(total(sparse)[sparse.weight], values_of(total(dense)[dense.weight]), 1e-6));
    CHECK((total(sparse).find_rows(sparse.weight) == nullptr) == is_tied);
  }
}

TEST_CASE(
    "an optimizer steps the rows that were used as it would a dense table, and leaves the rest") {
  for (const bool compiles : {false, true}) {
    nn::Embedding sparse = table(true), dense = table(false);
    const Tensor before = dense.weight.value().clone();
    const optim::AdamWOptions options{.lr = 0.1, .weight_decay = 0.5, .max_grad_norm = 1};
    optim::AdamW lazy(nn::parameters(sparse), options), whole(nn::parameters(dense), options);
    const auto plain = [&](const Tensor& ids) { lazy.step(gradients_of(sparse, ids)); };
    auto compiled = compile(plain);
    for (const Tensor& ids : {integers({5, 1, 5}), integers({1, 1, 5}), integers({1, 5, 5})}) {
      compiles ? compiled(ids) : plain(ids);
      whole.step(gradients_of(dense, ids));
      CHECK(close(lazy.gradient_norm(), values_of(whole.gradient_norm()), 1e-5));
    }
    const Tensor is_used = isin(arange(9, device()), integers({1, 5})).unsqueeze(1);
    CHECK(close(sparse.weight, values_of(where(is_used, dense.weight, before)), 1e-5));
  }
}
