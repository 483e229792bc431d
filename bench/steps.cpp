// The training steps of peer/workloads.py: in bfloat16 at the GPU's sizes, and in float32 at the
// CPU's.
#include "bench.hpp"
#include "models.hpp"

namespace bench {

using namespace reel;

namespace {

template <class Model, class Loss>
Unit training_step(Model built, const Tensor& inputs, const Loss& loss) {
  const auto model = std::make_shared<Model>(std::move(built));
  nn::move_to(*model, inputs.device());
  const auto adamw =
      std::make_shared<optim::AdamW>(nn::parameters(*model), optim::AdamWOptions{.lr = 1e-4});
  return [=] {
    const Autocast precision(inputs.device().is_cuda() ? DType::bfloat16 : DType::float32);
    Tape tape;
    const Tensor value = loss((*model)(inputs));
    adamw->step(tape.backward(value));
  };
}

auto classes_of(const Shape& shape, int64_t classes, Device device) {
  return [labels = randint(0, classes, shape, device)](const Tensor& logits) {
    return losses::cross_entropy(logits, labels);
  };
}

// Target lengths are evenly spread from half of the longest up to it.
auto transcripts_of(int64_t batch, int64_t classes, int64_t longest, Device device) {
  const int64_t shortest = longest / 2;
  return
      [targets = randint(1, classes, {batch, longest}, device),
       lengths = shortest + floor_divide(arange(batch, device) * (longest - shortest), batch - 1)](
          const Tensor& logits) { return speech_loss(logits, targets, lengths); };
}

Unit mlp_step(Device device) {
  return training_step(mlp(), randn({64, 784}, {.device = device}), classes_of({64}, 10, device));
}

Unit bilstm_step(Device device) {
  const auto [width, batch, frames] = device.is_cuda() ? std::array<int64_t, 3>{512, 32, 1000}
                                                       : std::array<int64_t, 3>{128, 8, 400};
  return training_step(BiLstm(width, 3, 32), randn({batch, frames, mels}, {.device = device}),
                       transcripts_of(batch, 32, frames * 3 / 20, device));
}

Unit conformer_step(Device device) {
  const auto [width, layers, batch, frames] = device.is_cuda()
                                                  ? std::array<int64_t, 4>{256, 12, 32, 1600}
                                                  : std::array<int64_t, 4>{144, 4, 8, 400};
  return training_step(Conformer(width, layers, 1024),
                       randn({batch, frames, mels}, {.device = device}),
                       transcripts_of(batch, 1024, frames / 20, device));
}

Unit gpt_step(Device device) {
  const auto [width, layers, vocabulary, batch, context] =
      device.is_cuda() ? std::array<int64_t, 5>{768, 12, 50304, 16, 1024}
                       : std::array<int64_t, 5>{256, 4, 2048, 8, 128};
  return training_step(Gpt(width, layers, vocabulary, context),
                       randint(0, vocabulary, {batch, context}, device),
                       classes_of({batch, context}, vocabulary, device));
}

Unit resnet18_step(Device device) {
  const auto [batch, side] =
      device.is_cuda() ? std::array<int64_t, 2>{256, 224} : std::array<int64_t, 2>{16, 64};
  return training_step(resnet18(), randn({batch, side, side, 3}, {.device = device}),
                       classes_of({batch}, 1000, device));
}

}  // namespace

std::vector<Workload> step_workloads() {
  return {{"mlp", mlp_step},
          {"bilstm", bilstm_step},
          {"conformer", conformer_step},
          {"gpt", gpt_step},
          {"resnet18", resnet18_step}};
}

}  // namespace bench
