// Sharing memory with other libraries, without a copy. Link `reel::data`.
#pragma once

#include <reel/autograd/tensor.hpp>

struct DLManagedTensor;

namespace reel {

/// It waits for the device. The taker must call the deleter, and must not write to the memory.
REEL_API DLManagedTensor* to_dlpack(const Tensor& x);

/// It takes over the deleter, also if it throws. The memory must not change while the tensor is in
/// use, and on a GPU the work that writes it must have finished.
REEL_API Tensor from_dlpack(DLManagedTensor* given);

}  // namespace reel
