#pragma once

#include "support/test.hpp"

namespace test {

/// Compiles a training step, in float32 on the CPU and in bfloat16 on a GPU. No attention, loss or
/// recurrent layer may take its composed form, and on the CPU it has so many kernels.
inline void check_route(nn::ModuleRef model, const std::function<Tensor()>& loss, int64_t kernels) {
  nn::move_to(model, device());
  optim::AdamW adamw(nn::parameters(model));
  auto step = compile([&] {
    const Autocast precision(on_cpu() ? DType::float32 : DType::bfloat16);
    Tape tape;
    adamw.step(tape.backward(loss()));
  });
  step();
  const std::string route = step.explain();
  INFO(route);
  for (const std::string slow :
       {"attention", "recurrent", "cross_entropy", "ctc", "adamw", "fused, since its rows"})
    CHECK(route.find("declined: " + slow) == std::string::npos);
  if (on_cpu()) CHECK(step.statistics().calls == kernels);
}

}  // namespace test
