#pragma once

#include <reel/compiler/trace/trace.hpp>

namespace reel::compiler {

/// A line for each task, with the bytes that it reads and writes, and one for each reason that kept
/// an operation from its fast kernel.
std::string explanation(const Tasks& tasks, const std::vector<Trace::Declined>& declined);

}  // namespace reel::compiler
