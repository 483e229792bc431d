// The benchmark's models compute what their twins in bench/peer/workloads.py do.
#include <algorithm>

#include "../../bench/models.hpp"
#include "support/golden.hpp"

using namespace test;

namespace {

// Numbers that both sides can make, so that no weights are stored. See make_twins.py.
Tensor wave(const Shape& shape, double phase) {
  const Tensor i = arange(shape.product(), device()).to(DType::float64);
  return sin(i * i * 0.001 + i * 1.3 + phase).reshape(shape);
}

template <class Model, class Loss>
void check_twin(const std::string& name, Model model, const Tensor& inputs, const Loss& loss) {
  INFO(name);
  nn::move_to(model, device());
  nn::cast_to(model, DType::float64);
  std::vector<nn::NamedParameter> weights = nn::named_parameters(model);
  std::ranges::sort(weights, {}, &nn::NamedParameter::name);
  for (size_t i = 0; i < weights.size(); ++i) {
    Parameter& w = weights[i].parameter;
    const Tensor values = wave(w.shape(), static_cast<double>(i));
    w.assign(w.rank() == 1 ? 0.5 + 0.2 * values : values / std::sqrt(w.numel() / w.size(0)));
  }
  Tape tape;
  Tensors results{loss(model(inputs))};
  const Gradients gradients = tape.backward(results[0]);
  for (const auto& [key, w] : weights) results.push_back(sum(gradients[w] * wave(w.shape(), 0.5)));
  CHECK(close(joined(results), values_of(golden("twins", name)), 1e-7));
}

auto classify(const Tensor& labels) {
  return [=](const Tensor& logits) { return losses::cross_entropy(logits, labels); };
}

Tensor transcribe(const Tensor& logits) {
  return bench::speech_loss(logits, integers({1, 2, 2, 3, 1, 1}).reshape({2, 3}), integers({3, 2}));
}

}  // namespace

TEST_CASE("each benchmark model has its twin's loss and gradients") {
  const Tensor ids = (arange(12, device()) * 5 % 11).reshape({2, 6});
  check_twin("mlp", bench::mlp(), wave({2, 784}, 0), classify(integers({3, 7})));
  check_twin("bilstm", bench::BiLstm(4, 2, 5), wave({2, 12, bench::mels}, 0), transcribe);
  check_twin("conformer", bench::Conformer(8, 2, 5, 0), wave({2, 24, bench::mels}, 0), transcribe);
  check_twin("gpt", bench::Gpt(128, 2, 11, 6), ids, classify(ids.flip(1)));
  check_twin("resnet18", bench::resnet18(), wave({2, 33, 33, 3}, 0), classify(integers({3, 7})));
}
