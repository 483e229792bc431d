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
  const double number = (x.is_number ? x : y).number.value();
  return operation.finish(compute(op, std::move(x), std::move(y)),
                          [backward, number](Backward& b) { backward({b, number}); });
}

}  // namespace formula
}  // namespace reel
