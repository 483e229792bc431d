// Rewriting `Fused` calls.
#pragma once

#include <reel/compiler/passes/draft.hpp>

namespace reel::compiler {

/// The call with only the results that are wanted, and the steps and inputs that those need.
call::Fused pruned(const call::Fused& call, const Wanted& wanted);

/// Whether that input is read by a `gather`, and so anywhere in its buffer.
bool is_gathered(const call::Fused& call, const Array& input);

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

/// For an index that serves many elements. It only clamps the index, so `check_of` must run too.
std::optional<call::Fused> as_program(const call::Gather& call);
call::Gather check_of(call::Gather call);

}  // namespace reel::compiler
