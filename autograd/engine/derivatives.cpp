#include <reel/autograd/derivatives.hpp>
#include <reel/autograd/engine/tape_storage.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/tape.hpp>

namespace reel {
namespace {

// So that a result that does not depend on the inputs has a derivative too.
Tensor differentiable(const char* who, Tape& tape, const Tensor& y) {
  if (!is_floating(y.dtype()))
    fail(who, ": the function gives ", y.dtype(), ", which has no derivative");
  return tape.watch(y);
}

}  // namespace

// The backward pass is linear in its upstream gradient, and its own gradient is the forward map.
ValueAndTangent jvp(const TensorFunction& f, const std::vector<Tensor>& inputs,
                    const std::vector<Tensor>& tangents) {
  if (inputs.size() != tangents.size())
    fail("jvp: there are ", inputs.size(), " inputs and ", tangents.size(), " tangents");
  Tape outer;
  Tape inner;
  std::vector<Tensor> x = inputs;
  for (size_t i = 0; i < x.size(); ++i) {
    if (!tangents[i].defined()) continue;
    if (tangents[i].shape() != x[i].shape())
      fail("jvp: input ", i, " is ", x[i].shape(), ", but its tangent is ", tangents[i].shape());
    x[i] = inner.watch(x[i]);
  }
  const Tensor y = differentiable("jvp", inner, f(x));
  const Tensor upstream = outer.watch(ones_like(y));
  const Gradients gradients = inner.backward(y, {.upstream = upstream});
  Tensor total = on_tape(zeros({}, options_of(y)));
  for (size_t i = 0; i < x.size(); ++i) {
    if (tangents[i].defined()) total += sum(gradients[x[i]] * tangents[i]);
  }
  return {y, outer.backward(total)[upstream]};
}

Tensor jacobian(const TensorFunction& f, const Tensor& x) {
  Tape tape;
  const Tensor input = tape.watch(x);
  const Tensor y = differentiable("jacobian", tape, f({input}));
  Shape shape = y.shape();
  for (const int64_t size : x.shape()) shape.push_back(size);
  if (y.numel() == 0) return zeros(shape, options_of(x));
  const Tensor places = arange(y.numel(), y.device()).reshape(y.shape());
  std::vector<Tensor> rows(y.numel());
  for (int64_t i = 0; i < y.numel(); ++i)
    rows[i] = tape.backward(y, {.upstream = places == i, .keep = i + 1 < y.numel()})[input];
  return stack(rows).reshape(shape);
}

Tensor hessian(const TensorFunction& f, const Tensor& x) {
  return jacobian(
      [&](const Tensor& at) {
        const Tensor slopes = jacobian(f, at);
        if (slopes.numel() != x.numel()) fail("hessian: the function must give one number");
        return slopes.reshape(x.shape());
      },
      x);
}

}  // namespace reel
