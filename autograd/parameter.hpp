#pragma once

#include <memory>
#include <reel/autograd/tensor.hpp>

namespace reel {

namespace detail {
struct Usage;
}  // namespace detail

/// A weight: the one kind of tensor that changes in place. Every tape watches it, and it converts
/// to a `Tensor` wherever one is wanted. It is move-only, so weights are tied only by `share`.
class REEL_API Parameter {
 public:
  /// No parameter, as for a missing bias. It converts to a tensor that is not defined.
  Parameter() = default;
  /// Copies the initial value, which must be of a floating type.
  explicit Parameter(const Tensor& initial);
  /// Running state of any type, such as batch normalisation's mean. It is saved and moved with its
  /// module, but is never trained.
  static Parameter buffer(const Tensor& initial);
  Parameter(Parameter&& other) noexcept;
  Parameter& operator=(Parameter&& other) noexcept;
  ~Parameter();

  /// Another handle on the same weight.
  Parameter share() const { return *this; }
  bool is_same(const Parameter& other) const { return state_ == other.state_; }
  /// A number that its handles share with no other weight's.
  int64_t identity() const { return defined() ? state_->identity : -1; }

  /// The current value. It is a view: after an update, using it throws.
  Tensor value() const;
  operator Tensor() const { return value(); }

  bool defined() const { return state_ != nullptr; }
  const Shape& shape() const { return array().shape(); }
  int rank() const { return array().rank(); }
  int64_t size(int axis) const { return array().size(axis); }
  int64_t numel() const { return array().numel(); }
  DType dtype() const { return array().dtype(); }
  Device device() const { return array().device(); }

  bool is_buffer() const { return defined() && state_->buffer; }
  bool is_frozen() const { return defined() && state_->frozen; }
  /// A frozen weight is a constant to every tape, so optimizers leave it alone.
  void freeze(bool frozen = true);

  /// Overwrites the weight with a tensor of its shape, from any device and of any type.
  void assign(const Tensor& value);
  void move_to(Device target);
  void cast_to(DType type);

  const Array& array() const;
  /// For optimizers: the contiguous array to write. Earlier views and saved values are retired.
  const Array& begin_update();

 private:
  friend struct detail::Usage;
  struct State {
    ~State() { array.buffer().role = Buffer::Role::retired; }

    Array array;
    int64_t identity;
    bool frozen = false, buffer = false;
    std::shared_ptr<detail::Usage> usage;
  };
  Parameter(const Parameter& other);
  std::shared_ptr<State> exchange(std::shared_ptr<State> state);
  void replace(Device target, DType type);
  void move_into(Array moved);

  std::shared_ptr<State> state_;
};

}  // namespace reel
