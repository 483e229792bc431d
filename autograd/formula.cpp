#include <reel/autograd/formula.hpp>

namespace reel {

Tensor Operand::like(const Tensor& x) const {
  return is_number ? Tensor(filled({}, number, x.dtype(), x.device())) : tensor.to(x.dtype());
}

namespace formula {

Expr read(Map& map, Operand&& x) {
  return x.is_number ? Expr(x.number) : map.read(std::move(x.tensor).release());
}

Array compute(Scalar op, Tensor&& x) {
  Map map(info_of(op).name);
  return map.result(Expr::apply(op, map.read(std::move(x).release())));
}

Array compute(Scalar op, Operand&& a, Operand&& b) {
  Map map(info_of(op).name);
  const Expr first = read(map, std::move(a));
  return map.result(Expr::apply(op, first, read(map, std::move(b))));
}

Tensor record_unary(Scalar op, Tensor&& x, Save save, BackwardFunction backward) {
  Operation operation(info_of(op).name, {x}, save);
  return operation.finish(compute(op, std::move(x)), std::move(backward));
}

Tensor binary(Scalar op, Operand&& x, Operand&& y, Save save, void (*backward)(BinaryBackward)) {
  Operation operation(info_of(op).name, {x.tensor, y.tensor}, save);
  const std::array numbers{x.number, y.number};
  const bool has_number = x.is_number || y.is_number;
  Array result = compute(op, std::move(x), std::move(y));
  if (operation.recorded() && has_number) {
    return operation.finish(std::move(result), [=](Backward& b) { backward({b, numbers}); });
  }
  // This closure is small enough to need no allocation.
  return operation.finish(std::move(result), [backward](Backward& b) { backward({b, {0, 0}}); });
}

}  // namespace formula
}  // namespace reel
