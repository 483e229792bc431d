// The training steps of peer/plain_workloads.py. Their models are written as a user would write
// them from the docs, and are not to be tuned.
#include <array>

#include "models/convnext.hpp"
#include "models/encoders.hpp"
#include "models/moe.hpp"
#include "models/t5.hpp"
#include "models/unet.hpp"
#include "training_step.hpp"

namespace bench {
namespace {

template <class Model>
Tensor loss_of_two(const Model& model, const Batch& b) {
  return model.loss(b[0], b[1]);
}

template <class Model>
Tensor loss_of_three(const Model& model, const Batch& b) {
  return model.loss(b[0], b[1], b[2]);
}

Tensor images(int64_t batch, int64_t side, Device device) {
  return randn({batch, side, side, 3}, {.device = device});
}

Unit vit_step(Mode mode, Device device) {
  const auto [width, batch, side] =
      device.is_cuda() ? std::array{1024, 128, 224} : std::array{256, 12, 128};
  return training_step(mode, Vit(width, 4, side, 1000),
                       {images(batch, side, device), randint(0, 1000, {batch}, device)},
                       loss_of_two<Vit>);
}

Unit t5_step(Mode mode, Device device) {
  const auto [width, words, batch, source, target] =
      device.is_cuda() ? std::array{1024, 32128, 48, 512, 128} : std::array{256, 4096, 8, 128, 32};
  const Tensor ids = randint(0, words, {2, batch, target}, device);
  return training_step(mode, T5(width, 2, words),
                       {randint(0, words, {batch, source}, device), ids[0], ids[1]},
                       loss_of_three<T5>);
}

Unit unet_step(Mode mode, Device device) {
  const auto [width, batch, side] =
      device.is_cuda() ? std::array{128, 64, 64} : std::array{32, 8, 32};
  return training_step(mode, UNet(width),
                       {images(batch, side, device), 1000 * rand({batch}, {.device = device}),
                        images(batch, side, device)},
                       loss_of_three<UNet>);
}

Unit convnext_step(Mode mode, Device device) {
  const auto [width, batch, side] =
      device.is_cuda() ? std::array{128, 128, 224} : std::array{48, 12, 96};
  return training_step(mode, ConvNext(width, 2, 1000),
                       {images(batch, side, device), randint(0, 1000, {batch}, device)},
                       loss_of_two<ConvNext>);
}

Unit moe_step(Mode mode, Device device) {
  const auto [width, words, context] =
      device.is_cuda() ? std::array{1024, 8192, 1024} : std::array{128, 2048, 128};
  return training_step(mode, Moe(width, 2, 8, words, context),
                       unbind(randint(0, words, {2, 16, context}, device)), loss_of_two<Moe>);
}

Unit bert_step(Mode mode, Device device) {
  constexpr int words = 30522;
  const auto [width, batch, context] =
      device.is_cuda() ? std::array{768, 48, 512} : std::array{128, 4, 96};
  const Tensor ids = randint(0, words, {2, batch, context}, device);
  const Tensor mask = length_mask(spread_lengths(batch, context / 2, context, device), context);
  const Tensor labels = where(mask & (rand(mask.shape(), {.device = device}) < 0.15), ids[1], -100);
  return training_step(mode, Bert(width, 4, words, context), {ids[0], mask, labels},
                       loss_of_three<Bert>);
}

}  // namespace

std::vector<Workload> plain_workloads() {
  return {in_both_modes("vit", vit_step),   in_both_modes("t5", t5_step),
          in_both_modes("unet", unet_step), in_both_modes("convnext", convnext_step),
          in_both_modes("moe", moe_step),   in_both_modes("bert", bert_step)};
}

}  // namespace bench
