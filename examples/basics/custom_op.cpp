// An operation of your own, with its gradient checked: the snake activation, x + sin(a x)^2 / a.
#include <iostream>
#include <reel/core/map.hpp>
#include <reel/reel.hpp>

using namespace reel;

Tensor snake(const Tensor& x, const Tensor& a) {
  // The forward works on arrays, which the tape does not see. A map is one fused pass on any
  // device.
  Map map("snake");
  const Expr value = map.read(x.array());
  const Expr frequency = map.read(a.array());
  const Expr wave = sin(frequency * value);
  const Array y = map.result(value + wave * wave / frequency);

  // The backward is written with tensors, so it can itself be differentiated. `give` sums a
  // gradient over the axes along which its input was broadcast.
  const auto backward = [](Backward& b) {
    const Tensor& x = b.input(0);
    const Tensor& a = b.input(1);
    const Tensor slope = sin(2 * a * x);
    b.give(0, b.upstream() * (1 + slope));
    if (b.wants(1)) b.give(1, b.upstream() * (x * slope - square(sin(a * x)) / a) / a);
  };
  return record("snake", y, {x, a}, backward, Save::inputs);
}

int main() try {
  // Finite differences need float64. With doctest, this is CHECK(gradcheck(...)).
  const TensorOptions exact{.dtype = DType::float64, .device = Device::best()};
  const Tensor x = randn({2, 3}, exact);
  const Tensor a = rand({3}, exact) + 0.5;
  const GradcheckResult result = gradcheck(snake, {x, a}, {.order = 2});
  std::cout << snake(x, a) << '\n' << result << '\n';
  return result ? 0 : 1;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
