#pragma once

#include <reel/core/array.hpp>
#include <span>

namespace reel {

/// What a user's `Kernel` is given on the CPU. The arrays are contiguous: use `data<float>()` and
/// the like.
struct KernelArguments {
  std::span<const Array> inputs, outputs;
  std::span<const Number> numbers;
};

}  // namespace reel
