// Rewriting `Fused` calls.
#pragma once

#include <functional>
#include <optional>
#include <reel/core/dispatch/calls/general.hpp>

namespace reel::compiler {

/// Whether anything will read that output, or that sum.
using Wanted = std::function<bool(const Array&)>;

/// The call with only the results that are wanted, and the steps and inputs that those need.
call::Fused pruned(const call::Fused& call, const Wanted& wanted);

/// One pass that does what `first` and then `second` do, with the same rounding. None if an element
/// of one needs another element of the other, or if the program would be too long.
std::optional<call::Fused> joined(const call::Fused& first, const call::Fused& second,
                                  const Wanted& wanted);

/// The same call over another shape with as many elements, if its arrays can be viewed so.
std::optional<call::Fused> reshaped(call::Fused call, const Shape& shape);

/// The call with some of its constants loaded from memory. `place_of(k)` gives the 8 bytes that
/// will hold constant k, or no array to leave it. None if there is no room for them.
std::optional<call::Fused> with_loaded_constants(call::Fused call,
                                                 const std::function<Array(int)>& place_of);

/// Contiguous, in a new planned buffer.
Array planned_array(const Shape& shape, DType type, Device device);

call::Fused filling(const Array& x, Number value);

call::Fused as_program(const call::Map& call);
call::Fused as_program(const call::Copy& call);

// Calls that can also be written as programs, though a backend may decline those.
std::optional<call::Fused> as_program(const call::Random& call);
std::optional<call::Fused> as_program(const call::Reduce& call);

}  // namespace reel::compiler
