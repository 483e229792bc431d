// How an operation, ours or a user's, tells the tape how its gradient flows.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <reel/autograd/sparse_rows.hpp>
#include <span>
#include <vector>

namespace reel {

namespace detail {

struct Node;
class GradientSums;

struct REEL_API RecycleNode {
  void operator()(Node* used) const;
};
using NodeHandle = std::unique_ptr<Node, RecycleNode>;

}  // namespace detail

/// What the tape keeps for an operation's backward. A closure may also capture what it needs; it
/// should capture tensors, not arrays, so that a parameter's update is noticed.
enum class Save {
  nothing,
  inputs,
  others,  // each input that another's gradient needs, as in a product
  output,
};

/// What an operation's backward sees.
class REEL_API Backward {
 public:
  Backward(detail::Node& node, std::span<Tensor> upstream, detail::GradientSums& sums)
      : node_(node), upstream_(upstream), sums_(sums) {}

  /// The gradient of an output, which may be moved from. Of several outputs, one that the loss
  /// does not depend on has no defined gradient.
  Tensor& upstream(int output = 0) { return upstream_[output]; }
  /// Whether anything needs this input's gradient.
  bool wants(int input) const;
  /// Adds to an input's gradient. It is summed over the axes along which the input was broadcast,
  /// and cast to the input's type. Ignored if it is not wanted. Unless it is computed from
  /// `upstream` with tensor operations, taking a second derivative through it throws.
  void give(int input, Tensor gradient);
  /// Adds to some rows of it. A parameter that gets nothing else keeps its gradient in this form.
  void give_rows(int input, SparseRows rows);
  /// Takes back what a wanted input has been given so far, if anything. A backward that changes few
  /// elements adds to that, and gives the sum.
  Tensor take_given(int input);

  const Shape& shape(int input) const;
  /// Needs `Save::inputs` or `Save::others`.
  const Tensor& input(int input) const;
  /// Needs `Save::output`.
  const Tensor& output(int output = 0) const;

 private:
  detail::Node& node_;
  std::span<Tensor> upstream_;
  detail::GradientSums& sums_;
};

using BackwardFunction = std::function<void(Backward&)>;

/// `record` in two halves, for an operation that has several outputs, or that must know before it
/// computes whether a gradient is wanted.
class REEL_API Operation {
 public:
  /// A reference to a tensor, which need not be defined.
  struct Input {
    Input(const Tensor& input) : tensor(&input) {}
    const Tensor* tensor;
  };

  Operation(const char* name, std::span<const Input> inputs, Save save = Save::nothing);
  Operation(const char* name, std::initializer_list<Input> inputs, Save save = Save::nothing)
      : Operation(name, std::span(inputs.begin(), inputs.size()), save) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation();

  /// Whether a tape is recording, and some input leads to a parameter or a watched tensor.
  bool recorded() const { return node_ != nullptr; }

  Tensor finish(Array output, BackwardFunction backward);
  std::vector<Tensor> finish(std::vector<Array> outputs, BackwardFunction backward);

 private:
  Tensor add_output(Array&& output);
  void append(BackwardFunction&& backward);
  void observe(std::span<const Input> inputs);
  void check(const Array& output) const;

  detail::NodeHandle node_;
  const char* name_;
  Save save_;
  int nan_input_ = -1;
};

/// Returns `output` as a tensor that was computed from `inputs`. `name` must outlive the tape. An
/// output that is not floating is a constant.
REEL_API Tensor record(const char* name, Array output,
                       std::initializer_list<Operation::Input> inputs, BackwardFunction backward,
                       Save save = Save::nothing);

/// Whether operations are being recorded. Inside a backward, that means on an enclosing tape.
REEL_API bool is_recording();

/// Whether the backward of an operation made now could itself be recorded. Fused kernels have no
/// second derivative, so an operation takes its composed form then.
REEL_API bool needs_second_derivative();

}  // namespace reel
