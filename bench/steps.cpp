// The training steps of peer/workloads.py: in bfloat16 at the GPU's sizes, and in float32 at the
// CPU's.
#include "bench.hpp"
#include "models.hpp"

namespace bench {

using namespace reel;

namespace {

enum class Mode { eager, compile };
using Tensors = std::vector<Tensor>;

// What a step is given beside its inputs, and how it scores the model's output by that.
struct Labels {
  Tensors tensors;
  Tensor (*loss)(const Tensor& output, const Tensors& labels);
};

template <class Model>
Unit training_step(Mode mode, Model built, const Tensor& inputs, const Labels& labels) {
  const auto model = std::make_shared<Model>(std::move(built));
  nn::move_to(*model, inputs.device());
  const auto adamw =
      std::make_shared<optim::AdamW>(nn::parameters(*model), optim::AdamWOptions{.lr = 1e-4});
  auto step = [model, adamw, loss = labels.loss](const Tensor& x, const Tensors& y) {
    const Autocast precision(x.device().is_cuda() ? DType::bfloat16 : DType::float32);
    Tape tape;
    Tensor value = loss((*model)(x), y);
    adamw->step(tape.backward(value));
    return value;
  };
  if (mode == Mode::eager) return [=] { step(inputs, labels.tensors); };
  return [=, compiled = std::make_shared<Compiled<decltype(step)>>(step, CompileOptions())] {
    (*compiled)(inputs, labels.tensors);
  };
}

Labels classes_of(const Shape& shape, int64_t classes, Device device) {
  return {{randint(0, classes, shape, device)}, [](const Tensor& logits, const Tensors& y) {
            return losses::cross_entropy(logits, y[0]);
          }};
}

// Target lengths are evenly spread from half of the longest up to it.
Labels transcripts_of(int64_t batch, int64_t classes, int64_t longest, Device device) {
  const int64_t shortest = longest / 2;
  return {{randint(1, classes, {batch, longest}, device),
           shortest + floor_divide(arange(batch, device) * (longest - shortest), batch - 1)},
          [](const Tensor& logits, const Tensors& y) { return speech_loss(logits, y[0], y[1]); }};
}

Unit mlp_step(Mode mode, Device device) {
  return training_step(mode, mlp(), randn({64, 784}, {.device = device}),
                       classes_of({64}, 10, device));
}

Unit bilstm_step(Mode mode, Device device) {
  const auto [width, batch, frames] = device.is_cuda() ? std::array<int64_t, 3>{512, 32, 1000}
                                                       : std::array<int64_t, 3>{128, 8, 400};
  return training_step(mode, BiLstm(width, 3, 32), randn({batch, frames, mels}, {.device = device}),
                       transcripts_of(batch, 32, frames * 3 / 20, device));
}

Unit conformer_step(Mode mode, Device device) {
  const auto [width, layers, batch, frames] = device.is_cuda()
                                                  ? std::array<int64_t, 4>{256, 12, 32, 1600}
                                                  : std::array<int64_t, 4>{144, 4, 8, 400};
  return training_step(mode, Conformer(width, layers, 1024),
                       randn({batch, frames, mels}, {.device = device}),
                       transcripts_of(batch, 1024, frames / 20, device));
}

Unit gpt_step(Mode mode, Device device) {
  const auto [width, layers, vocabulary, batch, context] =
      device.is_cuda() ? std::array<int64_t, 5>{768, 12, 50304, 16, 1024}
                       : std::array<int64_t, 5>{256, 4, 2048, 8, 128};
  return training_step(mode, Gpt(width, layers, vocabulary, context),
                       randint(0, vocabulary, {batch, context}, device),
                       classes_of({batch, context}, vocabulary, device));
}

Unit resnet18_step(Mode mode, Device device) {
  const auto [batch, side] =
      device.is_cuda() ? std::array<int64_t, 2>{256, 224} : std::array<int64_t, 2>{16, 64};
  return training_step(mode, resnet18(), randn({batch, side, side, 3}, {.device = device}),
                       classes_of({batch}, 1000, device));
}

}  // namespace

std::vector<Workload> step_workloads() {
  const auto in_both_modes = [](const char* name, Unit (*make)(Mode, Device)) {
    return Workload{.name = name,
                    .make = std::bind_front(make, Mode::eager),
                    .make_compiled = std::bind_front(make, Mode::compile)};
  };
  return {in_both_modes("mlp", mlp_step), in_both_modes("bilstm", bilstm_step),
          in_both_modes("conformer", conformer_step), in_both_modes("gpt", gpt_step),
          in_both_modes("resnet18", resnet18_step)};
}

}  // namespace bench
