#pragma once

#include <reel/core/dispatch/calls/neural.hpp>

namespace reel::cuda {

/// Runs a matmul that has a limit with our own kernel, which stops there, if that suits it. Returns
/// whether it did.
bool multiply_within_limit(const call::Matmul& call);

}  // namespace reel::cuda
