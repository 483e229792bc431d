// A first training loop: a small network learns which points lie inside a circle.
#include <cstdio>
#include <reel/reel.hpp>

using namespace reel;

struct Net {
  nn::Linear hidden{2, 64}, out{64, 2};

  Tensor operator()(const Tensor& x) const { return out(relu(hidden(x))); }
  void visit(nn::Visitor& v) {
    v("hidden", hidden);
    v("out", out);
  }
};

int main() try {
  const Device device = Device::best();
  Net net;
  nn::move_to(net, device);
  optim::AdamW adamw(nn::parameters(net), {.lr = 1e-2});

  for (int step = 1; step <= 500; ++step) {
    const Tensor points = randn({256, 2}, {.device = device});
    const Tensor inside = (norm(points, {.axes = 1}) < 1).to(DType::int64);

    Tape tape;
    const Tensor logits = net(points);
    const Tensor loss = losses::cross_entropy(logits, inside);
    adamw.step(tape.backward(loss));

    if (step % 100 == 0) {
      const double accuracy = mean(argmax(logits, 1) == inside).item();
      std::printf("step %d: loss %.3f, accuracy %.3f\n", step, loss.item(), accuracy);
    }
  }
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
