// `check_op` rows for element-wise operations, which all use the same shapes.
#pragma once

#include "support/check_op.hpp"

namespace test {

struct Row {
  Takes takes = Takes::all;
  Gives gives = Gives::same;
  double low = -2, high = 2;
};

inline constexpr Row real{.gives = Gives::floating};
inline constexpr Row positive_real{.gives = Gives::floating, .low = 0.25};
inline constexpr Row numeric{.takes = Takes::numbers};
inline constexpr Row predicate{.gives = Gives::boolean};

using Unary = Tensor (*)(Tensor);
using Binary = Tensor (*)(Operand, Operand);

inline void check_unary(Unary op, double (*reference)(double), Row row = {}) {
  check_op({op,
            each(reference),
            {{{3, 5}}, {Shape()}, {{2, 0}}, {{9, 1025}}},
            row.low,
            row.high,
            row.takes,
            row.gives});
}

inline void check_pair(const TensorFunction& op, double (*reference)(double, double),
                       Row row = {}) {
  check_op(
      {op,
       each_pair(reference),
       {{{3, 4}, {3, 4}}, {{2, 1, 3}, {4, 1}}, {Shape(), {3}}, {{0}, {1}}, {{9, 1025}, {1025}}},
       row.low,
       row.high,
       row.takes,
       row.gives});
}

/// This form picks among the overloads of an operator.
inline void check_binary(Binary op, double (*reference)(double, double), Row row = {}) {
  check_pair(op, reference, row);
}

}  // namespace test
