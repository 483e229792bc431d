#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/elementwise/formula.hpp>
#include <reel/autograd/ops/indexing/weighted_rows.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/map.hpp>

namespace reel {

// A few rows take one pass each way, and no product is stored.
Tensor detail::weighted_rows(const Tensor& rows, const Tensor& weights) {
  constexpr int64_t most_rows = 8;
  if (rows.size(0) > most_rows || rows.dtype() != DType::float32 || needs_second_derivative() ||
      !Map::can_sum_rows(rows.array()))
    return sum(formula::mul_or_zero(weights.unsqueeze(-1), rows), 0);
  const Array factors = weights.array().unsqueeze(-1);
  Map map("weighted rows");
  const auto term = [&](int64_t k) {
    return mul_or_zero(map.read(factors.select(0, k)), map.read(rows.array().select(0, k)));
  };
  Expr total = term(0);
  for (int64_t k = 1; k < rows.size(0); ++k) total = total + term(k);
  const auto backward = [](Backward& b) {
    const Tensor g = b.upstream().unsqueeze(0);
    if (b.wants(1)) {
      const Array slopes = Array::empty(b.shape(1), DType::float32, g.device());
      Map dots("weighted rows");
      dots.write(slopes.unsqueeze(-1).expand(b.shape(0)),
                 dots.row_sum(dots.read(g.array()) * dots.read(b.input(0).array())));
      dots.run();
      b.give(1, Tensor(slopes));
    }
    if (b.wants(0)) b.give(0, g * b.input(1).unsqueeze(-1));
  };
  return record("weighted rows", map.result(total), {rows, weights}, backward, Save::others);
}

}  // namespace reel
