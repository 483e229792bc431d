#include "training_step.hpp"

namespace bench {

using namespace reel;

Unit training_step_of(Mode mode, nn::ModuleRef model, const Batch& batch,
                      std::function<Tensor(const Batch&)> loss, const Savings& savings) {
  const Device device = batch[0].device();
  nn::move_to(model, device);
  const auto adamw = std::make_shared<optim::AdamW>(
      nn::parameters(model),
      optim::AdamWOptions{.lr = 1e-4, .bfloat16_state = savings.bfloat16_state});
  auto step = [device, adamw, fp8 = savings.fp8, loss = std::move(loss)](const Batch& given) {
    const Autocast precision(device.is_cuda() || fp8 ? DType::bfloat16 : DType::float32,
                             fp8 ? std::optional(Fp8()) : std::nullopt);
    Tape tape;
    Tensor value = loss(given);
    adamw->step(tape.backward(value));
    return value;
  };
  if (mode == Mode::eager) return [=] { step(batch); };
  CompileOptions options;
  if (savings.memory_share < 1) {
    auto unlimited = compile(step);
    unlimited(batch);
    const auto usual = static_cast<double>(unlimited.statistics().working_bytes);
    options.memory_limit = static_cast<int64_t>(usual * savings.memory_share);
  }
  return [batch, compiled = std::make_shared<Compiled<decltype(step)>>(step, options)] {
    (*compiled)(batch);
  };
}

Workload in_both_modes(const char* name, Unit (*make)(Mode, Device)) {
  return {.name = name,
          .make = std::bind_front(make, Mode::eager),
          .make_compiled = std::bind_front(make, Mode::compile)};
}

Tensor spread_lengths(int64_t count, int64_t shortest, int64_t longest, Device device) {
  return shortest + floor_divide(arange(count, device) * (longest - shortest), count - 1);
}

Batch with_transcripts(const Tensor& inputs, int64_t classes, int64_t longest) {
  const int64_t count = inputs.size(0);
  return {inputs, randint(1, classes, {count, longest}, inputs.device()),
          spread_lengths(count, longest / 2, longest, inputs.device())};
}

}  // namespace bench
