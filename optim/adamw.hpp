#pragma once

#include <reel/autograd/parameter.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/optim/schedule.hpp>
#include <vector>

namespace reel::optim {

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9, beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.01;
  /// If not 0, gradients are scaled down together so that their joint norm is at most this.
  double max_grad_norm = 0;
  Schedule schedule{};
};

/// Adam with decoupled weight decay, as PyTorch's. Its state, the step count included, is on the
/// parameters' device, so a step never waits for it.
class AdamW {
 public:
  /// The parameters must all be on one device by the first step.
  explicit AdamW(const std::vector<Parameter>& parameters, AdamWOptions options = {});

  /// Updates the parameters that have a gradient. A step whose gradients are not all finite is
  /// skipped, and so is one that follows a fault on the GPU; neither is counted.
  void step(const Gradients& gradients);

  /// The steps taken, as a float64 scalar.
  Tensor steps() const { return Tensor(steps_.clone()); }
  /// The joint norm of the last step's gradients before clipping, as a float64 scalar.
  Tensor gradient_norm() const;

 private:
  struct State {
    Parameter parameter;
    Array mean, square;
  };

  Array advance();

  AdamWOptions options_;
  std::vector<State> states_;
  Array steps_, squares_;
};

}  // namespace reel::optim
