// The training steps of peer/workloads.py.
#include "models.hpp"
#include "training_step.hpp"

namespace bench {

using namespace reel;

namespace {

template <class Model>
Unit classifier_step(Mode mode, Model model, const Tensor& inputs, const Shape& labels,
                     int64_t classes) {
  return training_step(
      mode, std::move(model), {inputs, randint(0, classes, labels, inputs.device())},
      [](const Model& net, const Batch& b) { return losses::cross_entropy(net(b[0]), b[1]); });
}

template <class Model>
Unit ctc_step(Mode mode, Model model, const Tensor& inputs, int64_t classes, int64_t longest) {
  return training_step(
      mode, std::move(model), with_transcripts(inputs, classes, longest),
      [](const Model& net, const Batch& b) { return speech_loss(net(b[0]), b[1], b[2]); });
}

Unit mlp_step(Mode mode, Device device) {
  return classifier_step(mode, mlp(), randn({64, 784}, {.device = device}), {64}, 10);
}

Unit bilstm_step(Mode mode, Device device) {
  const auto [width, batch, frames] = device.is_cuda() ? std::array<int64_t, 3>{512, 32, 1000}
                                                       : std::array<int64_t, 3>{128, 8, 400};
  return ctc_step(mode, BiLstm(width, 3, 32), randn({batch, frames, mels}, {.device = device}), 32,
                  frames * 3 / 20);
}

Unit conformer_step(Mode mode, Device device) {
  const auto [width, layers, batch, frames] = device.is_cuda()
                                                  ? std::array<int64_t, 4>{256, 12, 32, 1600}
                                                  : std::array<int64_t, 4>{144, 4, 8, 400};
  return ctc_step(mode, Conformer(width, layers, 1024),
                  randn({batch, frames, mels}, {.device = device}), 1024, frames / 20);
}

Unit gpt_step(Mode mode, Device device) {
  const auto [width, layers, vocabulary, batch, context] =
      device.is_cuda() ? std::array<int64_t, 5>{768, 12, 50304, 16, 1024}
                       : std::array<int64_t, 5>{256, 4, 2048, 8, 128};
  return classifier_step(mode, Gpt(width, layers, vocabulary, context),
                         randint(0, vocabulary, {batch, context}, device), {batch, context},
                         vocabulary);
}

Unit resnet18_step(Mode mode, Device device) {
  const auto [batch, side] =
      device.is_cuda() ? std::array<int64_t, 2>{256, 224} : std::array<int64_t, 2>{16, 64};
  return classifier_step(mode, resnet18(), randn({batch, side, side, 3}, {.device = device}),
                         {batch}, 1000);
}

}  // namespace

std::vector<Workload> step_workloads() {
  return {in_both_modes("mlp", mlp_step), in_both_modes("bilstm", bilstm_step),
          in_both_modes("conformer", conformer_step), in_both_modes("gpt", gpt_step),
          in_both_modes("resnet18", resnet18_step)};
}

}  // namespace bench
