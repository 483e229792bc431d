// The first-order optimizers, with PyTorch's formulas and defaults. `Optimizer` describes the
// options that they share.
#pragma once

#include <reel/optim/optimizer.hpp>

namespace reel::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0, dampening = 0;
  bool nesterov = false;
  double weight_decay = 0;
  double max_grad_norm = 0, max_grad_value = 0;
  Schedule schedule{};
};

struct REEL_API SGD : Optimizer {
  explicit SGD(const Groups& groups, const SGDOptions& options = {});
};

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9, beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  double max_grad_norm = 0, max_grad_value = 0;
  Schedule schedule{};
  /// Keeps the two moments in half the memory. They are rounded stochastically, so that a small
  /// change is not lost.
  bool bfloat16_state = false;
};

/// Its weight decay is added to the gradient.
struct REEL_API Adam : Optimizer {
  explicit Adam(const Groups& groups, const AdamOptions& options = {});
};

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9, beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.01;
  double max_grad_norm = 0, max_grad_value = 0;
  Schedule schedule{};
  bool bfloat16_state = false;
};

/// Adam whose weight decay shrinks the weights directly.
struct REEL_API AdamW : Optimizer {
  explicit AdamW(const Groups& groups, const AdamWOptions& options = {});
};

struct AdaGradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  double weight_decay = 0;
  double max_grad_norm = 0, max_grad_value = 0;
  Schedule schedule{};
};

struct REEL_API AdaGrad : Optimizer {
  explicit AdaGrad(const Groups& groups, const AdaGradOptions& options = {});
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double momentum = 0;
  bool centered = false;
  double weight_decay = 0;
  double max_grad_norm = 0, max_grad_value = 0;
  Schedule schedule{};
};

struct REEL_API RMSprop : Optimizer {
  explicit RMSprop(const Groups& groups, const RMSpropOptions& options = {});
};

struct AdanOptions {
  double lr = 1e-3;
  /// What each average keeps: of the gradient, of its change, and of the square.
  double beta1 = 0.98, beta2 = 0.92, beta3 = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double max_grad_norm = 0, max_grad_value = 0;
  Schedule schedule{};
};

/// Adaptive Nesterov momentum (Xie and others, 2022), with bias correction and proximal weight
/// decay.
struct REEL_API Adan : Optimizer {
  explicit Adan(const Groups& groups, const AdanOptions& options = {});
};

struct MuonOptions {
  double lr = 1e-3;
  double momentum = 0.95;
  bool nesterov = true;
  int ns_steps = 5;
  /// Scales the rate by 0.2 sqrt(the longer side), so that AdamW's settings carry over. Otherwise
  /// it is scaled by sqrt(max(1, rows / columns)).
  bool match_rms_adamw = false;
  /// Whether the iteration is in bfloat16, as PyTorch's is, which is faster on a GPU.
  bool bfloat16 = false;
  double weight_decay = 0.1;
  double max_grad_norm = 0, max_grad_value = 0;
  Schedule schedule{};
};

/// Momentum, made nearly orthogonal by Newton and Schulz's iteration (Jordan and others, 2024). A
/// weight is taken as [its first axis, all else]. Give those with one axis, and embeddings, to
/// another optimizer.
struct REEL_API Muon : Optimizer {
  explicit Muon(const Groups& groups, const MuonOptions& options = {});
};

}  // namespace reel::optim
