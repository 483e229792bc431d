// Reading and writing along one axis through a tensor of integers from 0. One that is out of range
// throws. Writing returns a new tensor, in x's own buffer if x is a temporary that holds the only
// handle on it. Repeated indices are taken in order, so the result is always the same.
#pragma once

#include <reel/autograd/operand.hpp>

namespace reel {

// In these four, the index has x's rank, and on the other axes is no larger than x. The source is
// broadcast to the index.

/// result[.., i, ..] = x[.., index[.., i, ..], ..] along `axis`.
REEL_API Tensor gather(const Tensor& x, int axis, const Tensor& index);

/// x with source[.., i, ..], cast to its type, at [.., index[.., i, ..], ..]. Of repeated indices
/// the last is kept, and only it gets a gradient.
[[nodiscard]] REEL_API Tensor scatter(Tensor x, int axis, const Tensor& index,
                                      const Operand& source);
/// Adds the source instead, promoting types. For booleans that is OR.
[[nodiscard]] REEL_API Tensor scatter_add(Tensor x, int axis, const Tensor& index,
                                          const Operand& source);

enum class Combine { sum, mean, amax, amin };

struct ScatterOptions {
  /// Whether x's own element counts, at a position that the index names.
  bool include_self = true;
};

/// Combines the source with x, promoting types. Tied elements share the gradient.
[[nodiscard]] REEL_API Tensor scatter_reduce(const Tensor& x, int axis, const Tensor& index,
                                             const Tensor& source, Combine combine,
                                             const ScatterOptions& options = {});

// In these three, one index serves all positions of the other axes.

/// `axis` is replaced with the axes of the index: a [V, D] table at [B, T] gives [B, T, D].
REEL_API Tensor index_select(const Tensor& x, int axis, const Tensor& index);
/// As `scatter` and `scatter_add`. The source is broadcast to the shape of `index_select`.
[[nodiscard]] REEL_API Tensor index_copy(Tensor x, int axis, const Tensor& index,
                                         const Operand& source);
[[nodiscard]] REEL_API Tensor index_add(Tensor x, int axis, const Tensor& index,
                                        const Operand& source);

/// int64 [..., classes], with a 1 at each index.
REEL_API Tensor one_hot(const Tensor& index, int64_t classes);
/// How often each of 0 to size - 1 occurs, as int64 [size].
REEL_API Tensor bincount(const Tensor& index, int64_t size);
/// The sum of the `weights`, which have the index's shape, in place of each count. Like `sum`, it
/// adds them in a fixed order of its own.
REEL_API Tensor bincount(const Tensor& index, int64_t size, const Tensor& weights);

struct BagOptions {
  Combine combine = Combine::mean;
  /// [bags]: where each begins in a flat list of ids. They ascend from 0.
  Tensor offsets{};
  /// A factor for each id's row, in a sum.
  Tensor weights{};
  /// As for `nn::Embedding`.
  bool sparse = false;
};

/// Combines the rows of `table` [count, width] for each bag of `ids` [bags, size], and gives [bags,
/// width]. An empty bag gives zeros.
REEL_API Tensor embedding_bag(const Tensor& ids, const Tensor& table,
                              const BagOptions& options = {});

namespace detail {
/// Rows of a table, whose gradient is given as rows if the table is a `Parameter`.
REEL_API Tensor sparse_rows(const char* who, const Tensor& table, const Tensor& ids);
// For operations that are built on these and have a name of their own, which must be a literal.
REEL_API Tensor gather_for(const char* who, const Tensor& x, int axis, const Tensor& index);
REEL_API Tensor index_select_for(const char* who, const Tensor& x, int axis, const Tensor& index);
REEL_API Tensor index_put_for(const char* who, bool add, Tensor x, int axis, const Tensor& index,
                              const Operand& source);
}  // namespace detail

}  // namespace reel
