#include <numbers>
#include <reel/autograd/elementwise.hpp>
#include <reel/optim/schedule.hpp>

namespace reel::optim {
namespace {

void check_steps(const char* who, int64_t steps, int64_t least) {
  if (steps < least) fail(who, ": the steps are ", steps, ", but must be at least ", least);
}

}  // namespace

Schedule linear_decay(int64_t steps, double last) {
  check_steps("linear_decay", steps, 1);
  return [=](const Tensor& step) { return 1 - minimum(step / steps, 1) * (1 - last); };
}

Schedule cosine_decay(int64_t steps, double last) {
  check_steps("cosine_decay", steps, 1);
  return [=](const Tensor& step) {
    return (1 + last) / 2 + (1 - last) / 2 * cos(minimum(step / steps, 1) * std::numbers::pi);
  };
}

Schedule warmup(int64_t steps, Schedule after) {
  check_steps("warmup", steps, 0);
  return [steps, after = std::move(after)](const Tensor& step) {
    return where(step < steps, (step + 1) / steps,
                 after ? Operand(after(maximum(step - steps, 0))) : Operand(1));
  };
}

}  // namespace reel::optim
