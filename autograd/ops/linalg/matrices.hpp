// What the solvers and the decompositions share.
#pragma once

#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/linalg.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/table.hpp>

namespace reel::linalg {

using Factorisation = call::Factorisation;

inline Tensor transposed(const Tensor& a) { return a.transpose(-1, -2); }
inline Shape batch_of(const Shape& matrices) { return matrices.part(0, matrices.size() - 2); }
Shape joined(Shape batch, const Shape& sizes);

/// The scope of a public function, with its inputs in the type in which it computes.
class Problem {
 public:
  enum Form { triangle, square, any };
  /// b need not be defined. If it is vectors, they become columns, and so does a batch for one a.
  Problem(const char* who, const Tensor& given_a, Form form, const Tensor& given_b = {});

  /// In the inputs' type.
  Tensor result(const Tensor& x) const { return x.to(type_); }
  /// The same, for one with a column for each of b's.
  Tensor solution(Tensor x) const;

  Tensor a, b;

 private:
  Composite composite_;
  Autocast off_{DType::float32};
  DType type_;
  bool has_vectors_ = false;
  std::optional<Shape> folded_;  // the axes of b that have become its columns
};

/// [..., rows, columns] as the kernels take it. It is a copy unless x `may_be_shared`.
Array by_columns(const Array& x, bool may_be_shared = false);
Array from_columns(const Array& x, const Shape& batch);

/// Runs it unless it is empty, and returns booleans [batch]: where it has failed.
Array run(Factorisation call);

}  // namespace reel::linalg
