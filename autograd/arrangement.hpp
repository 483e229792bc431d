// Joining, cutting, padding and overwriting parts of tensors.
#pragma once

#include <reel/autograd/operand.hpp>
#include <vector>

namespace reel {

/// Joins tensors along an axis that they have.
REEL_API Tensor cat(const std::vector<Tensor>& parts, int axis = 0);
/// Joins tensors of one shape along a new axis.
REEL_API Tensor stack(const std::vector<Tensor>& parts, int axis = 0);

// These give views.
/// Each position of an axis: the inverse of `stack`.
REEL_API std::vector<Tensor> unbind(const Tensor& x, int axis = 0);
/// Parts of these sizes, which add up to the axis's.
REEL_API std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes,
                                   int axis = 0);
inline std::vector<Tensor> split(const Tensor& x, std::initializer_list<int64_t> sizes,
                                 int axis = 0) {
  return split(x, std::vector(sizes), axis);
}
/// Parts of one size, of which the last may be smaller.
REEL_API std::vector<Tensor> split(const Tensor& x, int64_t size, int axis = 0);
/// At most `count` parts of one size, of which the last may be smaller.
REEL_API std::vector<Tensor> chunk(const Tensor& x, int64_t count, int axis = 0);
/// Each vector along an axis of its own, and repeated along the others.
REEL_API std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors);

/// Adds `before` and `after` positions that hold `value` to an axis.
REEL_API Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, Number value = 0);

/// What is put before "a b c".
enum class PadMode {
  reflect,    // c b
  replicate,  // a a
  circular,   // b c
};
REEL_API Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, PadMode mode);

/// Moves the elements `shift` places along an axis; those that pass the end come round.
REEL_API Tensor roll(const Tensor& x, int64_t shift, int axis);
/// Repeats each position of an axis `count` times in a row.
REEL_API Tensor repeat_interleave(const Tensor& x, int64_t count, int axis);
/// With a count for each position. Waits for the device.
REEL_API Tensor repeat_interleave(const Tensor& x, const Tensor& counts, int axis);

/// The adjoint of `Tensor::unfold`: adds each window into its place along `axis`, which gets that
/// `size`. The last axis, which runs in a window, is removed.
REEL_API Tensor overlap_add(const Tensor& windows, int axis, int64_t size, int64_t step);

/// Zeroes the last two axes above the main diagonal, or above the one `diagonal` places over it.
REEL_API Tensor tril(Tensor x, int64_t diagonal = 0);
/// Likewise below.
REEL_API Tensor triu(Tensor x, int64_t diagonal = 0);
/// The sum of a matrix's diagonal.
REEL_API Tensor trace(const Tensor& x);
/// [..., n] to [..., n, n], with x on the diagonal.
REEL_API Tensor diag_embed(const Tensor& x);

// Slice assignment: x, with the source broadcast and cast into a part of it. The result takes x's
// buffer if x is a temporary that holds the only handle on it, so
// `x = slice_scatter(std::move(x), ...)` writes that part alone.

/// Python's `x[a:b, c:d] = source`, with a slice for each of the first axes.
[[nodiscard]] REEL_API Tensor slice_scatter(Tensor x, const Operand& source,
                                            const std::vector<Slice>& slices);
[[nodiscard]] REEL_API Tensor slice_scatter(Tensor x, const Operand& source, int axis,
                                            Slice::Bound start, Slice::Bound stop = {},
                                            int64_t step = 1);
[[nodiscard]] REEL_API Tensor select_scatter(Tensor x, const Operand& source, int axis,
                                             int64_t index);

}  // namespace reel
