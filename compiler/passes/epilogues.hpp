// Coarse calls that take over the program which follows them.
#pragma once

#include <optional>
#include <reel/core/dispatch/table.hpp>

namespace reel::compiler {

/// The matmul with what the program does to it, if that is no more than adding an array, a relu, or
/// both. A 16-bit result may also be widened.
std::optional<call::Matmul> with_epilogue(call::Matmul matmul, const call::Fused& after);

/// The matmul with any program that reads its result element for element, and keeps it if it is
/// `wanted`.
std::optional<call::MatmulEpilogue> with_program(const call::Matmul& matmul,
                                                 const call::Fused& after, bool is_wanted);

/// The attention, writing one of its results straight to where a copy would take it.
std::optional<call::Attention> with_destination(call::Attention attention,
                                                const call::Fused& after);

}  // namespace reel::compiler
