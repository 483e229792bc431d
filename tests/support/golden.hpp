// Comparisons with what tests/golden/make_golden.py had PyTorch compute.
#pragma once

#include "support/test.hpp"

namespace test {

using Tensors = std::vector<Tensor>;
using Forward = std::function<Tensor(const Tensors&)>;

/// A tensor of one of those files, on the CPU.
Tensor golden(const std::string& file, const std::string& name);

/// In float64 and in float32: loads PyTorch's weights by name, and compares the output, the
/// gradients, 20 steps of training and then the evaluation. Also checks the derivatives by finite
/// differences.
void check_golden(const std::string& file, const std::string& name, nn::ModuleRef module,
                  const Forward& forward);
void check_golden(const std::string& file, const std::string& name, const Forward& forward);

/// Flattened and joined.
Tensor joined(const Tensors& parts);
/// Each sample of [batch, time, ...] up to its length, joined.
Tensor without_padding(const Tensor& x, const Tensor& lengths);

}  // namespace test
