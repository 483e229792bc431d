// The bytes of one array, in a file of its own or in an archive.
#pragma once

#include <functional>
#include <reel/autograd/tensor.hpp>

namespace reel::detail {

/// `read(to, count)` returns how many of the next bytes it gave. `size` is that of the whole.
Tensor read_npy(const std::function<int64_t(void*, int64_t)>& read, int64_t size);
std::string npy_bytes(const Tensor& x);

}  // namespace reel::detail
