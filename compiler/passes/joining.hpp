#pragma once

#include <reel/compiler/passes/draft.hpp>

namespace reel::compiler {

/// One pass that does what `first` and then `second` do, with the same rounding. Their elements
/// must pair up, perhaps in another order, or else one has an element for each row of the other.
/// None if they do not, or if the program would be too long.
std::optional<call::Fused> joined(const call::Fused& first, const call::Fused& second,
                                  const Wanted& wanted);

}  // namespace reel::compiler
