// The arguments of the dispatch table's entries for FFTs and linear algebra. Arrays are contiguous
// and not empty, and all that are not integers are float32, or all float64. Sizes fit in int32.
#pragma once

#include <reel/core/array.hpp>

namespace reel::call {

/// The discrete Fourier transform of each row, without any scaling. Complex rows are [rows, length,
/// 2]. A real row of n has a spectrum of n / 2 + 1. From complex to complex, the signals may also
/// be the columns of [matrices, length, columns, 2].
struct Fourier {
  enum class Kind {
    forward,
    backward,
    from_real,
    to_real,  // it may overwrite x, whose first value is real, as is its last for an even n
  };
  Kind kind;
  Array x, y;  // aligned as complex numbers are
  Array workspace;

  int64_t length() const { return (kind == Kind::to_real ? y : x).size(1); }

  void list(auto& v) { v.fixed(kind).access(true, kind == Kind::to_real, x).write(y); }
};

/// LAPACK's factorisations, in place. Matrices lie by columns, as [batch, columns, rows]. Every
/// backend has it. On a GPU it may wait for the device and take memory, so it is never part of a
/// graph.
struct Factorisation {
  enum class Kind {
    cholesky,  // `a` becomes the lower factor; the other triangle is left undefined
    lu,        // `values` are the int32 pivots, from 1
    qr,        // `values` are the scales of the reflections
    form_q,    // from those, and the reflections in the first columns of `a`
    eigh,      // of the upper triangle; `a` becomes the eigenvectors
    svd,       // of a square `a`, which is lost, into `left` (U) and `right` (V)
  };
  Kind kind;
  bool wants_vectors = true;  // for the last two kinds
  Array a, values, left, right;
  Array status;  // int32 [batch], 0 at the start: not 0 where it has failed

  void list(auto& v) {
    v.fixed(kind, wants_vectors).update(a, status).write_if(kind != Kind::form_q, values);
    v.write(left, right);
  }
};

/// Overwrites b with the x for which a x = b, or with `transposed` a^T x = b. Matrices lie as in a
/// `Factorisation`, and what is said there holds here too.
struct Substitution {
  enum class Kind { lower, upper, lu };
  Kind kind;
  bool transposed = false, has_unit_diagonal = false;
  Array a, pivots, b;

  void list(auto& v) { v.fixed(kind, transposed, has_unit_diagonal).read(a, pivots).update(b); }
};

}  // namespace reel::call
