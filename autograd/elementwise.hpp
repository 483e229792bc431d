// The element-wise operations. They broadcast as NumPy's do, and promote types as `promote` says.
// Arguments are taken by value, so that a temporary's buffer can hold the result.
#pragma once

#include <reel/autograd/activations.hpp>
#include <reel/autograd/arithmetic.hpp>
#include <reel/autograd/logic.hpp>
#include <reel/autograd/transcendental.hpp>
