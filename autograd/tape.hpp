#pragma once

#include <functional>
#include <memory>
#include <reel/autograd/operand.hpp>
#include <reel/autograd/sparse_rows.hpp>
#include <utility>
#include <vector>

namespace reel {

namespace detail {
struct TapeStorage;
struct Leaves;
}  // namespace detail

/// What `Tape::backward` returns: a gradient for each parameter and watched tensor.
class REEL_API Gradients {
 public:
  /// Zeros if the output does not depend on `x`. Throws if `x` is neither a parameter nor a result
  /// of that tape's `watch`.
  Tensor operator[](const Tensor& x) const;
  /// Null if there is no gradient for `x`.
  const Tensor* find(const Tensor& x) const;
  /// Null unless x's gradient is sparse. The two above then make it dense.
  const SparseRows* find_rows(const Tensor& x) const;

  /// Gives x that gradient, which has its shape. x is a parameter or a watched tensor.
  ///
  /// `presence`, a scalar on its device, is for a gradient that may not exist, when only the device
  /// knows. Where it is 0 the gradient is zeros, and optimizers leave x alone.
  void set(const Tensor& x, Tensor gradient, Tensor presence = {});
  /// Not defined if it is known whether x has a gradient.
  Tensor presence(const Tensor& x) const;

  /// Accumulates the gradients of another backward. A new `Gradients` has none.
  Gradients& operator+=(const Gradients& more);
  /// By a number or a scalar tensor.
  Gradients& operator*=(const Operand& factor);
  Gradients& operator/=(const Operand& divisor);
  /// Replaces each gradient with `change(gradient)`.
  void transform(const std::function<Tensor(Tensor)>& change);

 private:
  friend class Tape;
  friend struct detail::Leaves;
  struct Item {
    detail::Link link;
    mutable Tensor gradient;  // made from the rows when it is asked for, if they are defined
    Tensor presence{};
    SparseRows rows{};

    bool exists() const { return gradient.defined() || rows.defined(); }
    const Tensor& dense() const;
    void add(const SparseRows& more);
  };
  const Item* find_item(const Tensor& x) const;
  Item& item_for(detail::Link link);

  std::vector<Item> items_;  // ordered by link
};

struct BackwardOptions {
  /// The gradient of the output, which it needs unless it has one element.
  Tensor upstream{};
  /// Keeps the tape and its saved values for another `backward`.
  bool keep = false;
  /// Parameters whose gradients go to `hook` instead of the result. `hook(i, gradient)` is called
  /// once for each, as soon as the rest of the backward cannot add to it. The gradient is not
  /// defined if there is none.
  std::vector<Tensor> hooked{};
  std::function<void(size_t, Tensor)> hook{};
};

/// Records this thread's operations from its construction until `backward` or its destruction.
///
/// Tapes nest. A backward is itself recorded on the enclosing tape, which can then differentiate
/// the gradients.
class REEL_API Tape {
 public:
  Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  /// Returns `x` as a tensor whose gradient is wanted. Parameters need no watching.
  [[nodiscard]] Tensor watch(const Tensor& x);

  /// The gradients of `output`. Frees each saved value as it goes, and finishes the tape: its
  /// tensors are constants from then on.
  Gradients backward(const Tensor& output, const BackwardOptions& options = {});

 private:
  void check_innermost(const char* who) const;
  void finish();

  std::shared_ptr<detail::TapeStorage> storage_;  // null once finished
  int64_t first_node_ = 0, first_slot_ = 0;
};

/// Nothing is recorded on the tapes around it while this is in scope.
class REEL_API NoGrad {
 public:
  NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  std::shared_ptr<detail::TapeStorage> suspended_;
};

}  // namespace reel
