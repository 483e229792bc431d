// NumPy's files. Link `reel::data`. They are read to the CPU, and written as `AtomicFile` does.
#pragma once

#include <reel/state/safetensors.hpp>

namespace reel {

/// Booleans, integers and floats of up to 64 bits, in either byte order and either layout.
REEL_API Tensor load_npy(const std::string& path);
/// bfloat16, which NumPy lacks, is written as float32.
REEL_API void save_npy(const Tensor& x, const std::string& path);

/// Compressed or not. It gives the arrays of those `names`, or else all, in the archive's order.
REEL_API std::vector<nn::NamedTensor> load_npz(const std::string& path,
                                               const std::vector<std::string>& names = {});
REEL_API void save_npz(const std::vector<nn::NamedTensor>& tensors, const std::string& path,
                       bool compresses = false);

}  // namespace reel
