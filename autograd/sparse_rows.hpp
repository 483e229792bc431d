#pragma once

#include <reel/autograd/tensor.hpp>

namespace reel {

/// The gradient of a table of which few rows were used. Rows that repeat are added.
struct REEL_API SparseRows {
  Tensor ids;        // int64 [count]
  Tensor values;     // [count, ...]
  int64_t size = 0;  // the table's rows

  bool defined() const { return ids.defined(); }
  /// Added to `total`, if that is defined.
  Tensor dense(Tensor total = {}) const;
  SparseRows& operator+=(const SparseRows& more);
};

}  // namespace reel
