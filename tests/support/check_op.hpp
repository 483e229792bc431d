#pragma once

#include "support/host.hpp"
#include "support/test.hpp"

namespace test {

/// The types of input that an operation takes.
enum class Takes { all, numbers, floats, integers, integers_and_booleans, booleans };

/// The type of its result.
enum class Gives {
  same,
  floating,  // float32 for integers and booleans
  total,     // int64 for those, but uint64 for uint64
  boolean,
  index,
};

struct OpCase {
  TensorFunction op;
  Reference reference;
  /// Each item has a shape for each input.
  std::vector<std::vector<Shape>> shapes;
  /// Of floating inputs. Integers span three times this, and unsigned ones drop the sign.
  double low = -2, high = 2;
  Takes takes = Takes::all;
  Gives gives = Gives::same;
  /// For a row among several, of which another has shapes small enough for finite differences.
  bool may_be_large = false;
};

/// For each type, and for contiguous, transposed, stepped, flipped, shifted and broadcast inputs:
/// checks the values against the reference, and the gradients against those in float64. Where the
/// inputs are small, checks float64's first and second derivatives against finite differences.
void check_op(const OpCase& row);

std::vector<DType> all_types();
inline const std::vector<std::string> layouts{"contiguous", "transposed", "stepped", "flipped",
                                              "shifted"};
/// The same values, lying differently in memory.
Tensor laid_out(const Tensor& x, const std::string& layout);

/// Whole numbers, as a type that is not floating holds them.
Values wrapped(Values values, DType type);
/// Its elements, with those of uint64 read as signed so that a double holds them.
Values signed_values_of(const Tensor& x);

}  // namespace test
