// Probability distributions. Their parameters are broadcast together into a batch, and
// `sample(shape)` gives [shape..., batch...]. A sample of a continuous one has the gradient of its
// parameters, as PyTorch's `rsample` has; `detach` it for the score function's estimate. Bad
// parameters throw, and a value that cannot occur has a `log_prob` of -inf.
#pragma once

#include <reel/autograd/operand.hpp>

namespace reel::distributions {

class REEL_API Normal {
 public:
  /// One of them may be a number.
  Normal(const Operand& mean, const Operand& stddev);
  Tensor sample(const Shape& shape = {}) const;
  Tensor log_prob(const Tensor& x) const;
  Tensor entropy() const;
  /// The Kullback-Leibler divergence of this one from `other`.
  Tensor kl_divergence(const Normal& other) const;

 private:
  Tensor mean_, stddev_;
};

/// Its samples are 0 or 1, in the logits' type.
class REEL_API Bernoulli {
 public:
  static Bernoulli from_logits(const Tensor& logits);
  static Bernoulli from_probs(const Tensor& probabilities);
  Tensor sample(const Shape& shape = {}) const;
  /// Between 0 and 1, as for grey pixels, it is minus the cross-entropy.
  Tensor log_prob(const Tensor& x) const;
  Tensor entropy() const;

 private:
  Bernoulli(Tensor of_0, Tensor of_1) : of_0_(std::move(of_0)), of_1_(std::move(of_1)) {}
  Tensor of_0_, of_1_;  // their logarithms
};

/// Over the last axis, which it normalises. Its samples are int64, and one out of range throws.
class REEL_API Categorical {
 public:
  static Categorical from_logits(const Tensor& logits);
  static Categorical from_probs(const Tensor& probabilities);
  Tensor sample(const Shape& shape = {}) const;
  Tensor log_prob(const Tensor& x) const;
  Tensor entropy() const;
  Tensor kl_divergence(const Categorical& other) const;

 private:
  explicit Categorical(Tensor log_probs) : log_probs_(std::move(log_probs)) {}
  Tensor log_probs_;
};

// The samples of the next three have no second derivative.

class REEL_API Gamma {
 public:
  Gamma(const Operand& concentration, const Operand& rate);
  Tensor sample(const Shape& shape = {}) const;
  Tensor log_prob(const Tensor& x) const;
  Tensor entropy() const;

 private:
  Tensor concentration_, rate_;
};

/// Over the last axis.
class REEL_API Dirichlet {
 public:
  explicit Dirichlet(const Tensor& concentration);
  Tensor sample(const Shape& shape = {}) const;
  /// It presumes that x adds up to 1.
  Tensor log_prob(const Tensor& x) const;
  Tensor entropy() const;

 private:
  Tensor concentration_;
};

/// Its density goes with x^(a - 1) (1 - x)^(b - 1).
class REEL_API Beta {
 public:
  Beta(const Operand& a, const Operand& b);
  Tensor sample(const Shape& shape = {}) const;
  Tensor log_prob(const Tensor& x) const;
  Tensor entropy() const { return pair_.entropy(); }

 private:
  Dirichlet pair_;
};

}  // namespace reel::distributions
