#pragma once

#include <reel/core/array.hpp>
#include <reel/core/scalar.hpp>

namespace reel {

/// Combines the elements along `axes`, which are ascending and stay in the result with size 1.
/// `op` is add, maximum or minimum. An empty sum is 0; the others need elements. The result has
/// x's lane type.
Array reduce(Scalar op, const Array& x, const Dims& axes);

}  // namespace reel
