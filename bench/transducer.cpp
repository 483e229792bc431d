// The `rnnt-*` rows of peer/workloads.py, and the shapes of Flash RNN-T's benchmark: the joiner,
// the loss and the gradients, in float16 on a GPU.
#include "training_step.hpp"

namespace bench {

using namespace reel;

namespace {

struct Size {
  int64_t batch, frames, labels, width, classes;
  int64_t least_frames = frames / 2, least_labels = labels / 2;
  double dropout = 0;
};

Unit loss_and_gradients(Mode mode, Size size, Device device) {
  const auto random = [&](const Shape& shape) { return randn(shape, {.device = device}); };
  const nn::Linear out(size.width, size.classes);
  const Batch batch{random({size.batch, size.frames, size.width}),
                    random({size.batch, size.labels + 1, size.width}),
                    out.weight.value().detach().clone().to(device),
                    out.bias.value().detach().clone().to(device),
                    randint(1, size.classes, {size.batch, size.labels}, device),
                    spread_lengths(size.batch, size.least_frames, size.frames, device),
                    spread_lengths(size.batch, size.least_labels, size.labels, device)};
  auto step = [device, dropout = size.dropout](Batch b) {
    const Autocast precision(device.is_cuda() ? DType::float16 : DType::float32);
    Tape tape;
    for (int i = 0; i < 4; ++i) b[i] = tape.watch(b[i]);
    return tape.backward(
        losses::transducer_from_joiner(b[0], b[1], b[2], b[3], b[4], b[5], b[6],
                                       {.reduction = losses::Reduction::sum, .dropout = dropout}));
  };
  if (mode == Mode::eager) return [=] { step(batch); };
  return [batch, compiled = std::make_shared<Compiled<decltype(step)>>(step, CompileOptions())] {
    (*compiled)(batch);
  };
}

Workload row(const char* name, Size on_gpu, std::optional<Size> on_cpu = {}) {
  const auto make = [=](Mode mode) {
    return [=](Device device) {
      return loss_and_gradients(mode, device.is_cpu() ? on_cpu.value_or(on_gpu) : on_gpu, device);
    };
  };
  return {.name = name,
          .make = make(Mode::eager),
          .is_named_only = !on_cpu,
          .make_compiled = make(Mode::compile)};
}

}  // namespace

std::vector<Workload> transducer_workloads() {
  return {row("rnnt-char", {32, 400, 200, 512, 32}, Size{4, 150, 60, 128, 32}),
          row("rnnt-bpe", {30, 430, 100, 512, 500}, Size{4, 150, 30, 128, 500}),
          row("rnnt-wide", {16, 200, 60, 640, 8192}, Size{4, 75, 20, 128, 4096}),
          row("rnnt-short", {128, 69, 50, 640, 1024, 47, 29, 0.1}),
          row("rnnt-medium", {128, 244, 96, 640, 1024, 227, 40, 0.1}),
          row("rnnt-long", {128, 885, 458, 640, 1024, 851, 325, 0.1})};
}

}  // namespace bench
