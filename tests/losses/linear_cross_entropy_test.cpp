// Against `cross_entropy` of `linear` in float64, which the golden tests compare with PyTorch.
#include "support/golden.hpp"

using namespace test;
using losses::Reduction;

namespace {

Tensor sample(const Shape& shape, uint64_t seed) {
  return make(random_values(shape.product(), seed), shape);
}

Tensors results_of(const Forward& loss, Tensors inputs, DType type) {
  const Autocast precision(size_of(type) == 2 ? type : DType::float32);
  Tape tape;
  for (Tensor& x : inputs) x = tape.watch(x.to(lane_of(type)));
  Tensors results{loss(inputs)};
  const Tensor factors = 1 + arange(results[0].numel(), device()).reshape(results[0].shape()) % 3;
  const Gradients gradients = tape.backward(sum(results[0] * factors) * 0.5);
  for (const Tensor& x : inputs) results.push_back(gradients[x]);
  return results;
}

void check_loss(const Shape& positions, int64_t classes, int64_t every,
                const losses::CrossEntropyOptions& options) {
  const Tensor places = arange(positions.product(), device()).reshape(positions);
  const Tensor targets =
      where(places % every == every - 1, places * 7 % classes, options.ignore_index);
  const Tensors inputs{sample({positions[0], positions[1], 24}, 1), sample({classes, 24}, 2) / 4,
                       sample({classes}, 3)};
  const Tensors expected = results_of(
      [&](const Tensors& x) {
        return losses::cross_entropy(linear(x[0], x[1], x[2]), targets, options);
      },
      inputs, DType::float64);
  const Forward fused = [&](const Tensors& x) {
    const Tensor spoiled = where(targets.unsqueeze(2) == options.ignore_index, not_a_number, x[0]);
    return losses::linear_cross_entropy(spoiled, x[1], x[2], targets, options);
  };
  for (const auto& [type, most] :
       {std::pair{DType::float32, 1e-5}, {DType::bfloat16, 2e-2}, {DType::float16, 3e-3}}) {
    const auto run = [&, own = type](const Tensors& x) { return results_of(fused, x, own); };
    for (const Tensors& got : {run(inputs), compile(run)(inputs)}) {
      for (size_t i = 0; i < got.size(); ++i) {
        INFO(to_string(type), ", ", classes, " classes, result ", i);
        CHECK(norm(got[i] - expected[i]).item<double>() <= most * norm(expected[i]).item<double>());
      }
    }
  }
}

}  // namespace

TEST_CASE("linear_cross_entropy with each option") {
  for (const Reduction reduction : {Reduction::mean, Reduction::sum, Reduction::none})
    check_loss({3, 7}, 11, 3, {.reduction = reduction});
  check_loss({2, 5}, 11, 1, {.weight = abs(sample({11}, 4)), .label_smoothing = 0.1});
  check_loss({2, 5}, 11, 99, {.ignore_index = 0});  // all are ignored
}

TEST_CASE("linear_cross_entropy over several chunks, with an odd number of classes") {
  const auto [rows, classes] = on_cpu() ? std::pair{150, 16385} : std::pair{2100, 65537};
  check_loss({2, rows}, classes, 1, {});
  check_loss({2, rows}, classes, 7, {.label_smoothing = 0.1, .reduction = Reduction::none});
}

TEST_CASE("linear_cross_entropy holds few of the logits") {
  const auto [rows, classes] = on_cpu() ? std::pair{4096, 16384} : std::pair{65536, 65536};
  const Tensor weight = zeros({classes, 8}, {.device = device()});
  auto step = compile([&](const Tensor& x, const Tensor& targets) {
    return gradient_of(
        [&](const Tensor& w) { return losses::linear_cross_entropy(x, w, {}, targets); }, weight);
  });
  step(zeros({rows, 8}, {.device = device()}), arange(rows, device()));
  CHECK(step.statistics().working_bytes < int64_t{rows} * classes);
}

TEST_CASE("linear_cross_entropy refuses what does not fit") {
  const Tensor x = sample({2, 4}, 1);
  CHECK(throws([&] { losses::linear_cross_entropy(x, x, {}, integers({0, 2})); },
               "index 2 is out of range"));
  CHECK(throws([&] { losses::linear_cross_entropy(x, x, {}, integers({0})); },
               "linear_cross_entropy: the targets"));
  CHECK(throws([&] { losses::linear_cross_entropy(x, x.slice(1, 1), {}, integers({0, 1})); },
               "cannot apply a weight"));
}
