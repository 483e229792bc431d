// Arrays reached through an index, and the index that sorts one. `who` names the operation in the
// error for an index out of range, and must be a literal.
#pragma once

#include <reel/core/array.hpp>
#include <reel/core/detail/scalar.hpp>

namespace reel {

/// One position of each axis along which x only repeats itself, apart from `kept`.
REEL_API Array without_repeats(Array x, int kept);

/// result[.., i, ..] = x[.., index[.., i, ..], ..]. The index is int64, and on the other axes no
/// larger than x.
Array gather(const char* who, const Array& x, int axis, const Array& index);

/// Combines source[.., i, ..] into out[.., index[.., i, ..], ..] in order of i, as `call::Scatter`
/// says. The source is broadcast and cast.
void scatter_into(const char* who, Scalar op, const Array& out, int axis, const Array& index,
                  const Array& source);

/// The type that `out` needs for such a scatter to give `type`: that, or its lane type.
DType scatter_type(Scalar op, DType type, int axis, const Array& index);

/// The positions along `axis` of the first `count` elements in stable order, as int64. `bits` is
/// that of `call::Sort`.
Array sorted_order(const Array& x, int axis, bool descending, int64_t count, int bits = 0);

/// What `call::ArgExtreme` gives along an axis, which stays with size 1. Not defined if the device
/// has no kernel for it.
Array arg_extreme(const char* who, const Array& x, int axis, bool largest);

}  // namespace reel
