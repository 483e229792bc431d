#include <reel/optim/rule.hpp>

#include "support/golden.hpp"

using namespace test;
using namespace reel::optim;

namespace {

constexpr int steps = 20;

using Weights = std::vector<Parameter>;

Weights start(DType type) {
  const Tensor values = sin(arange(12, device()).to(DType::float64) * 1.7 + 0.5).to(type);
  Weights weights;
  weights.emplace_back(values.slice(0, 0, 6).reshape({3, 2}));
  weights.emplace_back(values.slice(0, 6).reshape({2, 3}));
  return weights;
}

Tensor bowl(const Weights& w) {
  const Tensor target = cos(arange(9, device()).to(w[0].dtype())).reshape({3, 3});
  return sum(square(matmul(w[0], w[1]) - target)) + sum(pow(w[0], 4)) + 0.1 * sum(square(w[1]));
}

Groups groups(const Weights& w) {
  return {{.parameters = {w[0]}, .weight_decay = 0.3}, {.parameters = {w[1]}, .lr = 0.01}};
}

struct Trial {
  bool sometimes_frozen = false;
  double tolerance = 0;  // beyond that of the type
  bool float64_only = false;
};

// Halfway, the optimizer is saved and a new one is loaded from that.
template <class Make>
void check_trajectory(const std::string& name, Make make, Trial trial = {}) {
  const Folder folder;
  for (const DType type : {DType::float64, DType::float32}) {
    if (trial.float64_only && type != DType::float64) continue;
    INFO(message(name, ", ", type));
    Weights w = start(type);
    auto optimizer = make(w);
    Tensors path;
    for (int step = 0; step < steps; ++step) {
      w[1].freeze(trial.sometimes_frozen && step % 3 == 0);
      if constexpr (std::same_as<decltype(optimizer), LBFGS>) {
        optimizer.step([&] { return bowl(w); });
      } else {
        Tape tape;
        optimizer.step(tape.backward(bowl(w)));
      }
      path.push_back(joined({w[0], w[1]}));
      if (step != steps / 2) continue;
      nn::save(optimizer, folder.path("state"));
      optimizer = make(w);
      nn::load(optimizer, folder.path("state"));
    }
    CHECK(close(joined(path), values_of(golden("optimizers", name)),
                trial.tolerance + (type == DType::float64 ? 1e-9 : 1e-4)));
  }
}

void check_schedule(const std::string& name, const Schedule& schedule,
                    const std::function<void(int)>& after_step = {}) {
  INFO(name);
  const Weights w = start(DType::float32);
  SGD sgd(w, {.lr = 0.5, .schedule = schedule});
  Values rates;
  for (int step = 0; step < steps; ++step) {
    rates.push_back(2 * sgd.learning_rate().item<double>());
    const Tensor before = w[0].value().clone();
    Tape tape;
    sgd.step(tape.backward(sum(w[0])));
    CHECK(close((before - w[0])[0][0] * 2, {rates.back()}, 1e-5));
    if (after_step) after_step(step);
  }
  CHECK(close(rates, values_of(golden("schedules", name)), 1e-12));
}

}  // namespace

TEST_CASE("SGD agrees with PyTorch") {
  check_trajectory("SGD", [](const Weights& w) { return SGD(w, {.lr = 0.03}); });
  check_trajectory("SGD momentum",
                   [](const Weights& w) {
                     return SGD(
                         w, {.lr = 0.02, .momentum = 0.8, .dampening = 0.3, .weight_decay = 0.1});
                   },
                   {.sometimes_frozen = true});
  check_trajectory("SGD nesterov", [](const Weights& w) {
    return SGD(
        groups(w),
        {.lr = 0.02, .momentum = 0.8, .nesterov = true, .max_grad_norm = 2, .max_grad_value = 0.7});
  });
}

TEST_CASE("the adaptive optimizers agree with PyTorch, and Adan with its paper") {
  check_trajectory("Adam",
                   [](const Weights& w) { return Adam(w, {0.05, 0.8, 0.9, 1e-3, 0.1, 2, 0.7}); });
  check_trajectory("AdamW", [](const Weights& w) { return AdamW(groups(w), {.lr = 0.05}); },
                   {.sometimes_frozen = true});
  check_trajectory("AdaGrad", [](const Weights& w) {
    return AdaGrad(
        w, {.lr = 0.2, .lr_decay = 0.05, .initial_accumulator_value = 0.3, .weight_decay = 0.1});
  });
  check_trajectory("RMSprop", [](const Weights& w) { return RMSprop(w); });
  check_trajectory("RMSprop centered",
                   [](const Weights& w) { return RMSprop(w, {0.01, 0.9, 1e-3, 0.5, true, 0.1}); });
  check_trajectory("Adan",
                   [](const Weights& w) { return Adan(w, {.lr = 0.02, .weight_decay = 0.1}); });
}

TEST_CASE("Muon agrees with its formula, and with PyTorch to bfloat16's rounding") {
  check_trajectory("Muon", [](const Weights& w) { return Muon(w, {.lr = 0.02}); });
  check_trajectory(
      "Muon bfloat16",
      [](const Weights& w) {
        return Muon(w, {.lr = 0.02, .nesterov = false, .match_rms_adamw = true, .bfloat16 = true});
      },
      {.tolerance = 4e-3});
  const Parameter bias(make({1}));
  CHECK(throws([&] { Muon({{.parameters = {bias}}}, {}); }, "is not a matrix"));
}

TEST_CASE("L-BFGS agrees with PyTorch") {
  check_trajectory("LBFGS", [](const Weights& w) {
    return LBFGS(w, {.lr = 0.3, .max_iter = 1, .history_size = 3});
  });
  check_trajectory("LBFGS iterations", [](const Weights& w) {
    return LBFGS(w, {.lr = 0.1, .max_iter = 3, .max_eval = 100});
  });
  check_trajectory("LBFGS wolfe", [](const Weights& w) {
    return LBFGS(w,
                 {.lr = 6, .max_iter = 1, .max_eval = 25, .history_size = 4, .strong_wolfe = true});
  });
  // A cubic through two points so close is lost in float32's rounding, in PyTorch too.
  check_trajectory("LBFGS wolfe short",
                   [](const Weights& w) {
                     return LBFGS(
                         w, {.lr = 0.002, .max_iter = 1, .max_eval = 25, .strong_wolfe = true});
                   },
                   {.float64_only = true});
}

TEST_CASE("L-BFGS keeps away from where the loss is not finite") {
  for (const bool strong_wolfe : {false, true}) {
    Weights w;
    w.emplace_back(make({3}, {1}, DType::float64));
    LBFGS lbfgs(w, {.lr = 50, .max_eval = 200, .strong_wolfe = strong_wolfe});
    CHECK(lbfgs.step([&] { return sum(w[0] - log(w[0])); }) == doctest::Approx(3 - std::log(3)));
    CHECK(close(w[0], {strong_wolfe ? 1.0 : 3.0}, 1e-4));
  }
}

TEST_CASE("a moving average agrees with PyTorch's") {
  const Weights w = start(DType::float64);
  SGD sgd(w, {.lr = 0.03});
  MovingAverage average(w, {.decay = 0.8});
  for (int step = 0; step < steps; ++step) {
    Tape tape;
    sgd.step(tape.backward(bowl(w)));
    average.update();
  }
  average.swap();
  CHECK(close(joined({w[0], w[1]}), values_of(golden("optimizers", "MovingAverage")), 1e-9));
  CHECK(throws([&] { average.update(); }, "swap them back"));
  average.swap();
  CHECK(close(joined({w[0], w[1]}), values_of(golden("optimizers", "SGD")[-1]), 1e-9));
}

TEST_CASE("swapping keeps the average of a 16-bit weight exact") {
  Weights w;
  w.emplace_back(make({1}, {1}, DType::bfloat16));
  MovingAverage average(w);
  average.update();
  w[0].assign(make({1.5}));
  for (int i = 0; i < 300; ++i) {
    average.update();
    average.swap();
    average.swap();
  }
  CHECK(close(w[0], {1.5}));
  average.swap();
  CHECK(close(w[0], {1.5 - 0.5 * std::pow(0.999, 300)}, 4e-3));
}

TEST_CASE("schedules agree with PyTorch's") {
  check_schedule("constant", sequence(constant(0.25), 6, {}));
  check_schedule("linear", optim::linear(12, 0.1, 0.8));
  check_schedule("step", step_decay(6, 0.5));
  check_schedule("exponential", exponential_decay(0.9));
  check_schedule("cosine", cosine_decay(steps, 0.1));
  check_schedule("restarts", restarts(cosine_decay(7), 7));
  check_schedule("one_cycle", one_cycle(steps));
  check_schedule("noam", noam(5));
  check_schedule("product", exponential_decay(0.9) * step_decay(6, 0.5));
  const auto metric = [](int step) { return 1 + 1.0 / (1 + step % 11) - (step > 13 ? 0.3 : 0); };
  Plateau lower({.factor = 0.5, .patience = 1, .threshold = 0.05, .cooldown = 1, .least = 0.1});
  check_schedule("plateau", lower.schedule(), [&](int step) { lower.report(metric(step)); });
  Plateau higher({.factor = 0.5, .patience = 2, .maximize = true});
  check_schedule("plateau max", warmup(0, higher.schedule()),
                 [&](int step) { higher.report(make({metric(step)})); });
}

TEST_CASE("a user's rule gets groups, clipping and skipping") {
  Rule rule("SignSGD", SGDOptions{.lr = 0.5});
  rule.factors = [](const Expr& lr, const Expr&, const Expr&) { return std::vector{lr}; };
  rule.set_pass([](Pass& p) { p.set_weight(p.weight() - p.factor(0) * sign(p.gradient())); });
  const Parameter w(make({1, 1}));
  Optimizer optimizer({w}, rule);
  for (const double slope : {inf, 3.0}) {
    Tape tape;
    optimizer.step(tape.backward(sum(w * make({slope, -0.1}))));
  }
  CHECK(close(w, {0.5, 1.5}));
}
