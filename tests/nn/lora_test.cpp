#include "support/test.hpp"

using namespace test;

namespace {

struct Net {
  nn::GroupedQueryAttention attention{8, 2};
  nn::Linear out{8, 3};

  Tensor operator()(const Tensor& x) const { return out(attention(x)); }
  void visit(nn::Visitor& v) {
    v("attention", attention);
    v("out", out);
  }
};

}  // namespace

TEST_CASE("an adapter adds its scaled low-rank term, and merging moves that into the weight") {
  nn::Linear layer(2, 2, {.bias = false});
  nn::move_to(layer, device());
  layer.weight.assign(make({1, 0, 0, 1}, {2, 2}));
  CHECK(nn::add_lora(layer, {.rank = 1, .alpha = 3}) == 1);
  CHECK(close(layer(make({1, 2})), {1, 2}));
  layer.lora_a.assign(make({1, 2}, {1, 2}));
  layer.lora_b.assign(make({1, -1}, {2, 1}));
  CHECK(close(layer(make({1, 2})), {16, -13}));
  nn::merge_lora(layer);
  CHECK(close(layer.weight, {4, 6, -3, -5}));
  CHECK(nn::state_dict(layer).size() == 1);
}

TEST_CASE("only the chosen adapters learn, and the merged module gives the same") {
  Net net;
  nn::move_to(net, device());
  const Tensor x = randn({2, 5, 8}, {.device = device()});
  const Values weight = values_of(net.attention.q_proj.weight);
  const Values before = values_of(net(x));
  CHECK(nn::add_lora(net, {.rank = 2,
                           .chooses = [](const std::string& path) { return path != "out"; }}) == 4);
  CHECK(throws([&] { nn::add_lora(net); }, "has an adapter already"));
  optim::AdamW adamw(nn::parameters(net), {.lr = 0.05});
  for (int i = 0; i < 3; ++i) {
    Tape tape;
    adamw.step(tape.backward(sum(square(net(x)))));
  }
  CHECK(close(net.attention.q_proj.weight, weight));
  CHECK(amax(abs(net.attention.q_proj.lora_b)).item() > 0);
  const Values after = values_of(net(x));
  CHECK(!close(after, before, 1e-3));
  nn::merge_lora(net);
  CHECK(close(net(x), after, 1e-5));
}

TEST_CASE("layers that skip their initialisation are zeros, and draw nothing") {
  manual_seed(1);
  const Values expected = values_of(rand({3}));
  manual_seed(1);
  {
    const nn::init::Skip unset;
    CHECK(close(nn::Linear(1, 2).weight, {0, 0}));
    CHECK(close(nn::Embedding(2, 1).weight, {0, 0}));
  }
  CHECK(close(rand({3}), expected));
  CHECK(!close(nn::Linear(1, 2).weight, {0, 0}));
}
