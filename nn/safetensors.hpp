#pragma once

#include <reel/autograd/tensor.hpp>
#include <string>
#include <vector>

namespace reel::nn {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Writes a safetensors file. Until it is complete, the file that was there stays as it was.
void save_safetensors(const std::vector<NamedTensor>& tensors, const std::string& path);

/// Reads a safetensors file to the CPU, in the order of its data. A cut or malformed file is
/// refused before any tensor is allocated.
std::vector<NamedTensor> load_safetensors(const std::string& path);

}  // namespace reel::nn
