// All of `optim`, but for `rule.hpp`, which is for writing optimizers.
#pragma once

#include <reel/optim/grad_scaler.hpp>
#include <reel/optim/lbfgs.hpp>
#include <reel/optim/moving_average.hpp>
#include <reel/optim/optimizers.hpp>
#include <reel/optim/schedule.hpp>
