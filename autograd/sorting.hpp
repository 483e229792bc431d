// Order along an axis. Equal elements keep their order, and NaN counts as the largest.
#pragma once

#include <reel/autograd/reductions.hpp>

namespace reel {

struct SortOptions {
  bool descending = false;
};

REEL_API ValuesAndIndices sort(const Tensor& x, int axis = -1, const SortOptions& options = {});
REEL_API Tensor argsort(const Tensor& x, int axis = -1, const SortOptions& options = {});

struct TopkOptions {
  bool largest = true;
};

/// The `k` largest elements, in order.
REEL_API ValuesAndIndices topk(const Tensor& x, int64_t k, int axis = -1,
                               const TopkOptions& options = {});
/// The middle element, or the lower of the two; NaN if any is.
REEL_API ValuesAndIndices median(const Tensor& x, int axis, bool keepdim = false);
/// The k-th smallest element, counting from 1.
REEL_API ValuesAndIndices kthvalue(const Tensor& x, int64_t k, int axis = -1, bool keepdim = false);
/// The commonest element, or the smallest of several, with its last position.
REEL_API ValuesAndIndices mode(const Tensor& x, int axis = -1, bool keepdim = false);

struct QuantileOptions {
  /// What to take between two elements.
  enum class Method { linear, lower, higher, nearest, midpoint };
  Method method = Method::linear;
  bool keepdim = false;
};

/// The value below which the share `q` of the elements lie; NaN if any is. For a list of shares,
/// the result has a new first axis.
REEL_API Tensor quantile(const Tensor& x, const Operand& q, int axis,
                         const QuantileOptions& options = {});

/// The distinct elements, ascending, with one axis. Waits for the device.
REEL_API Tensor unique(const Tensor& x);

struct Unique {
  Tensor values;
  Tensor inverse;  // int64, of x's shape: where each element is in `values`
  Tensor counts;   // int64
};

// These wait for the device too.
REEL_API Unique unique_all(const Tensor& x);
/// For the runs of equal elements, in row-major order.
REEL_API Unique unique_consecutive(const Tensor& x);

/// Whether each element of x is among `members`.
REEL_API Tensor isin(const Tensor& x, const Tensor& members);

struct SearchOptions {
  bool right = false;
};

/// For each value, the number of elements of `sorted` below it, or with `right` not above it.
/// `sorted` ascends along its last axis. If it has others, the values have them too.
REEL_API Tensor searchsorted(const Tensor& sorted, const Tensor& values,
                             const SearchOptions& options = {});

}  // namespace reel
