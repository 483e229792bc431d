#include "support/entries.hpp"

using namespace test;

namespace {

Gradients gradients_of(const std::vector<Parameter>& parameters,
                       const std::function<Tensor(const Tensor&)>& f) {
  Tape tape;
  Tensor loss = sum(f(parameters[0]));
  for (size_t i = 1; i < parameters.size(); ++i) loss = loss + sum(f(parameters[i]));
  return tape.backward(loss);
}

// Loshchilov and Hutter's algorithm on the loss sum(sin(w)), with a linear decay over 20 steps.
Values reference_trajectory(Values w, const optim::AdamWOptions& o, int steps) {
  Values m(w.size());
  Values v(w.size());
  for (int t = 1; t <= steps; ++t) {
    double squares = 0;
    for (const double x : w) squares += std::cos(x) * std::cos(x);
    const double clip =
        o.max_grad_norm > 0 ? std::min(1.0, o.max_grad_norm / (std::sqrt(squares) + 1e-6)) : 1;
    const double lr = o.lr * (1 - (t - 1) / 20.0);
    for (size_t i = 0; i < w.size(); ++i) {
      const double g = std::cos(w[i]) * clip;
      m[i] = o.beta1 * m[i] + (1 - o.beta1) * g;
      v[i] = o.beta2 * v[i] + (1 - o.beta2) * g * g;
      const double direction = m[i] / (1 - std::pow(o.beta1, t)) /
                               (std::sqrt(v[i] / (1 - std::pow(o.beta2, t))) + o.eps);
      w[i] -= lr * (direction + o.weight_decay * w[i]);
    }
  }
  return w;
}

void check_trajectory(DType type, double max_grad_norm, const std::vector<int64_t>& sizes) {
  const optim::AdamWOptions options{.lr = 0.05,
                                    .beta2 = 0.9,
                                    .eps = 1e-3,
                                    .weight_decay = 0.1,
                                    .max_grad_norm = max_grad_norm,
                                    .schedule = optim::linear_decay(20)};
  std::vector<Parameter> parameters;
  Values start;
  for (const int64_t size : sizes) {
    const Values values = random_values(size, parameters.size(), -1, 1);
    parameters.emplace_back(make(values, {size}, type));
    start.insert(start.end(), values.begin(), values.end());
  }
  optim::AdamW adamw(parameters, options);
  for (int step = 0; step < 12; ++step)
    adamw.step(gradients_of(parameters, [](const Tensor& w) { return sin(w); }));
  CHECK(close(cat({parameters.begin(), parameters.end()}), reference_trajectory(start, options, 12),
              type == DType::float32 ? 1e-5 : 1e-12));
  CHECK(close(adamw.steps(), {12}));
}

Values factors(const optim::Schedule& schedule, const Values& steps) {
  Values result;
  for (const double step : steps)
    result.push_back(schedule(make({step}, {}, DType::float64)).item<double>());
  return result;
}

}  // namespace

TEST_CASE("AdamW follows its paper, with and without clipping") {
  for (const double max_grad_norm : {0.0, 0.5}) {
    check_trajectory(DType::float32, max_grad_norm, {3, 0, 20'001, 17});
    check_trajectory(DType::float64, max_grad_norm, {3, 17});
  }
  check_trajectory(DType::float32, 0.5, std::vector<int64_t>(170, 2));
  const Without<call::AdamW> update;
  const Without<call::SumSquares> norm;
  check_trajectory(DType::float32, 0.5, {3, 17});
}

TEST_CASE("a step with a gradient that is not finite changes nothing") {
  for (const DType type : {DType::float32, DType::float64}) {
    std::vector<Parameter> w;
    w.emplace_back(make({1, 2}, {2}, type));
    optim::AdamW adamw(w, {.lr = 0.5, .weight_decay = 0, .max_grad_norm = 1});
    for (const double bad : {inf, not_a_number})
      adamw.step(gradients_of(w, [&](const Tensor& x) { return x * bad; }));
    CHECK(close(w[0], {1, 2}));
    CHECK(close(adamw.steps(), {0}));
    // Squares of this one overflow float32, but it is finite, so it is clipped.
    adamw.step(gradients_of(w, [](const Tensor& x) { return x * 1e30; }));
    CHECK(close(w[0], {0.5, 1.5}, 1e-6));
    CHECK(close(adamw.gradient_norm(), {std::sqrt(2) * 1e30}, 1e-6));
  }
}

TEST_CASE("a step after a bad index leaves the weights alone") {
  std::vector<Parameter> w;
  w.emplace_back(make({1, 2}));
  optim::AdamW adamw(w);
  CHECK(throws(
      [&] {
        adamw.step(gradients_of(w, [](const Tensor& x) { return gather(x, 0, integers({0, 2})); }));
      },
      "index 2 is out of range"));
  CHECK(close(w[0], {1, 2}));
}

TEST_CASE("an unused parameter is left alone, and a tied one is stepped once") {
  std::vector<Parameter> w;
  w.emplace_back(make({1}));
  w.push_back(w[0].share());
  w.emplace_back(make({1}));
  optim::AdamW adamw(w, {.lr = 0.25, .weight_decay = 1});
  Tape tape;
  adamw.step(tape.backward(w[0] + w[1]));
  CHECK(close(w[0], {0.5}, 1e-6));
  CHECK(close(w[2], {1}));
  CHECK(throws([&] { adamw.step({}); }, "none of its parameters has a gradient"));
  CHECK(throws([&] { optim::SGD({{.parameters = {w[0]}}, {.parameters = {w[1]}}}); },
               "is in two groups"));
  CHECK(throws([&] { optim::AdamW(w, {.beta1 = 1}); }, "beta1 is 1, not in [0, 1)"));
}

TEST_CASE("every optimizer skips a bad step as if it had not been") {
  using Make = optim::Optimizer (*)(const std::vector<Parameter>&);
  const std::vector<Make> makers{
      [](const auto& w) -> optim::Optimizer {
        return optim::SGD(w, {.momentum = 0.5, .dampening = 0.5});
      },
      [](const auto& w) -> optim::Optimizer { return optim::Adam(w); },
      [](const auto& w) -> optim::Optimizer { return optim::AdaGrad(w, {.lr_decay = 0.5}); },
      [](const auto& w) -> optim::Optimizer {
        return optim::RMSprop(w, {.momentum = 0.5, .centered = true});
      },
      [](const auto& w) -> optim::Optimizer { return optim::Adan(w); },
      [](const auto& w) -> optim::Optimizer { return optim::Muon(w); }};
  for (const Make make_optimizer : makers) {
    const auto after = [&](const Values& scales) {
      std::vector<Parameter> w;
      w.emplace_back(make({1, 2, 3, 5}, {2, 2}));
      optim::Optimizer optimizer = make_optimizer(w);
      for (const double scale : scales)
        optimizer.step(gradients_of(w, [&](const Tensor& x) { return sin(x) * scale; }));
      return values_of(w[0]);
    };
    CHECK(close(after({inf, 1, not_a_number, 2}), after({1, 2})));
  }
}

TEST_CASE("only matrices decay") {
  nn::Linear layer(1, 1);
  nn::move_to(layer, device());
  nn::init::constant(layer.weight, 1);
  nn::init::constant(layer.bias, 1);
  optim::SGD sgd(optim::decay_only_matrices(nn::parameters(layer)), {.lr = 0.5, .weight_decay = 1});
  sgd.step(gradients_of(nn::parameters(layer), [](const Tensor& x) { return x * 0; }));
  CHECK(close(layer.weight, {0.5}));
  CHECK(close(layer.bias, {1}));
}

TEST_CASE("schedules") {
  CHECK(close(factors(optim::linear_decay(4, 0.2), {0, 1, 4, 9}), {1, 0.8, 0.2, 0.2}, 1e-12));
  CHECK(close(factors(optim::cosine_decay(6), {0, 2, 3, 6, 9}), {1, 0.75, 0.5, 0, 0}, 1e-12));
  CHECK(close(factors(optim::warmup(4), {0, 1, 3, 50}), {0.25, 0.5, 1, 1}));
  CHECK(close(factors(optim::warmup(2, optim::linear_decay(2)), {0, 1, 2, 3, 4}),
              {0.5, 1, 1, 0.5, 0}));
  CHECK(close(factors(optim::warmup(0), {0}), {1}));
}
