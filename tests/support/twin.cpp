#include "support/twin.hpp"

#include <algorithm>

#include "support/golden.hpp"

namespace test {
namespace {

double phase_of(const std::string& name) {
  int hash = 0;
  for (const char letter : name) hash = (hash * 31 + letter) % 10007;
  return hash;
}

}  // namespace

Tensor wave(const Shape& shape, double phase) {
  const Tensor i = arange(shape.product(), device()).to(DType::float64);
  return sin(i * i * 0.001 + i * 1.3 + phase).reshape(shape);
}

Tensor twin_tokens() { return (arange(12, device()) * 5 % 11).reshape({2, 6}); }

Tensor twin_ctc(const Tensor& logits, const Tensor& frames) {
  return losses::ctc_from_logits(
      logits.transpose(0, 1), integers({1, 2, 2, 3, 1, 1}).reshape({2, 3}),
      frames.defined() ? frames : integers({logits.size(1), logits.size(1)}), integers({3, 2}),
      {.reduction = losses::Reduction::sum});
}

void check_twin(const std::string& name, nn::ModuleRef model, const std::function<Tensor()>& loss,
                double tolerance) {
  INFO(name);
  nn::move_to(model, device());
  nn::cast_to(model, DType::float64);
  std::vector<nn::NamedParameter> weights = nn::named_parameters(model);
  std::ranges::sort(weights, {}, &nn::NamedParameter::name);
  for (auto& [key, w] : weights) {
    const Tensor values = wave(w.shape(), phase_of(key));
    w.assign(w.rank() == 1 ? 0.5 + 0.2 * values : values / std::sqrt(w.numel() / w.size(0)));
  }
  Tape tape;
  const Tensor value = loss();
  const Gradients gradients = tape.backward(value);
  Values results{value.item()};
  for (const auto& [key, w] : weights)
    results.push_back(sum(gradients[w] * wave(w.shape(), 0.5)).item());
  CHECK(close(results, values_of(golden("twins", name)), tolerance));
}

}  // namespace test
