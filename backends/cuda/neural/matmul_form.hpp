#pragma once

#include <reel/backends/cuda/codegen/map.hpp>
#include <reel/core/dispatch/calls/neural.hpp>

namespace reel::cuda {

/// The source of the kernel in matmul_kernel.cuh, for one call.
struct MatmulForm {
  explicit MatmulForm(const call::MatmulEpilogue& of) : call(of), map(of.epilogue, of.product) {}

  std::string source() const;
  std::string signature() const;

  const call::MatmulEpilogue& call;
  MapLaunch map;
};

}  // namespace reel::cuda
