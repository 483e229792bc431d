#pragma once

#include <functional>
#include <reel/autograd/tensor.hpp>

namespace reel::optim {

/// Gives the factor on the learning rate from the number of steps taken so far. Both are float64
/// scalars on the optimizer's device, so a schedule never waits for it.
using Schedule = std::function<Tensor(const Tensor& step)>;

/// Falls in a straight line from 1 to `last` over `steps` steps, and stays there.
Schedule linear_decay(int64_t steps, double last = 0);

/// Falls along half a cosine from 1 to `last` over `steps` steps, and stays there.
Schedule cosine_decay(int64_t steps, double last = 0);

/// Rises in a straight line from 1 / steps to 1. Then `after` runs from its own step 0; without
/// it, the factor stays 1.
Schedule warmup(int64_t steps, Schedule after = {});

}  // namespace reel::optim
