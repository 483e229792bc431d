// On a GPU, a long step starts before its code has run. A wrong guess must leave no mark.
#include "support/golden.hpp"

using namespace test;

namespace {

struct Net {
  Net() {
    for (int i = 0; i < 12; ++i)
      layers.add(nn::Linear(16, 16)).add(nn::BatchNorm(16)).add(nn::Dropout{0.1});
    nn::move_to(*this, device());
  }
  void visit(nn::Visitor& v) {
    v("layers", layers);
    v("few", few);
    v("many", many);
  }

  nn::Sequential layers;
  nn::Linear few{16, 3}, many{16, 9};
};

// `outside` runs before each call. Returns the losses, and then all of the net's state.
Values outcome(bool compiled, const std::function<bool(int)>& has_many,
               const std::function<void(Net&, int)>& outside) {
  manual_seed(1);
  Net net;
  optim::SGD sgd(nn::parameters(net), {.lr = 0.01});
  const auto plain = [&](const Tensor& x, const Tensor& y, bool many) {
    Tape tape;
    const Tensor features = net.layers(x);
    const Autocast mixed;
    Tensor loss = losses::cross_entropy((many ? net.many : net.few)(features), y);
    sgd.step(tape.backward(loss));
    return loss;
  };
  auto step = compile(plain);
  Tensors results;
  for (int i = 0; i < 16; ++i) {
    outside(net, i);
    const Tensor x = make(random_values(128, i), {8, 16});
    const Tensor y = arange(8, device()) % (has_many(i) ? 9 : 3);
    results.push_back(compiled ? step(x, y, has_many(i)) : plain(x, y, has_many(i)));
    synchronize(device());
  }
  nn::set_training(net, false);
  results.push_back(net.layers(ones({1, 16}, {.device = device()})));
  return values_of(joined(results));
}

}  // namespace

TEST_CASE("a step that turns out otherwise than the last reports none of that one's faults") {
  const auto now_and_then = [](int i) { return i == 5 || i > 12; };
  const auto nothing = [](Net&, int) {};
  CHECK(close(outcome(true, now_and_then, nothing), outcome(false, now_and_then, nothing), 2e-2));
}

TEST_CASE("a step sees a weight that has changed since the last") {
  const auto never = [](int) { return false; };
  const auto change = [](Net& net, int i) {
    if (i == 6) net.few.weight.assign(net.few.weight * -8);
  };
  CHECK(close(outcome(true, never, change), outcome(false, never, change), 2e-2));
}

TEST_CASE("a step that has started early still reports a fault, and updates nothing after it") {
  Net net;
  optim::AdamW adamw(nn::parameters(net));
  auto step = compile([&](const Tensor& x, const Tensor& y) {
    Tape tape;
    adamw.step(tape.backward(losses::cross_entropy(net.few(net.layers(x)), y)));
  });
  const Tensor x = make(random_values(64, 1), {4, 16});
  for (int i = 0; i < 6; ++i) step(x, integers({0, 1, 2, 0}));
  const Values before = values_of(net.few.weight);
  CHECK(throws([&] { step(x, integers({0, 1, 7, 0})); }, "cross_entropy: index 7"));
  CHECK(close(net.few.weight, before));
  step(x, integers({0, 1, 2, 0}));
  CHECK(!close(net.few.weight, before));
}
