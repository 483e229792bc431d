// A physics-informed network. It learns the motion of a damped spring from its equation alone:
//
//     u'' + 2 u' + 101 u = 0,  u(0) = 1,  u'(0) = -1,  for t in [0, 1]
//
// The loss holds the network's second derivative by t, and is itself differentiated by the weights.
#include <cstdio>
#include <reel/reel.hpp>

using namespace reel;

// The derivative of each f(t) by its own t. A tape inside another is recorded on it, backward and
// all, so the result can be differentiated again.
Tensor derivative(const std::function<Tensor(const Tensor&)>& f, const Tensor& t) {
  Tape tape;
  const Tensor watched = tape.watch(t);
  return tape.backward(sum(f(watched)))[watched];
}

int main() try {
  const TensorOptions options{.dtype = DType::float64, .device = Device::best()};
  nn::Sequential net(nn::Linear(1, 24), reel::sin, nn::Linear(24, 24), reel::tanh,
                     nn::Linear(24, 1));
  nn::move_to(net, options.device);
  nn::cast_to(net, options.dtype);

  // This form meets both initial conditions, whatever the network gives.
  const auto u = [&](const Tensor& t) { return 1 - t + t * tanh(8 * t) * net(8 * t - 4); };
  const auto velocity = [&](const Tensor& t) { return derivative(u, t); };
  const Tensor t = linspace(0, 1, 64, options).unsqueeze(1);
  const auto loss = [&] {
    return mean(square(derivative(velocity, t) + 2 * velocity(t) + 101 * u(t)));
  };

  // The loss is the same each time and smooth, which suits L-BFGS.
  optim::LBFGS lbfgs(nn::parameters(net),
                     {.max_iter = 50, .history_size = 30, .strong_wolfe = true});
  for (int step = 0; step < 8; ++step) std::printf("loss %.3g\n", lbfgs.step(loss));

  const Tensor between = linspace(0, 1, 1000, options).unsqueeze(1);
  std::printf("largest error %.2g\n",
              amax(abs(u(between) - exp(-between) * cos(10 * between))).item());
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
