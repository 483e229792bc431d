// The sources of the kernel in matmul_kernel.cuh.
#pragma once

#include <reel/backends/cuda/codegen/map.hpp>
#include <reel/core/dispatch/calls/neural.hpp>

namespace reel::cuda {

/// A `Form`, with `fields` too, and a kernel. That takes `MatmulArguments a` and a `more` of that
/// type, and does `finish` with each `product`.
std::string matmul_source(const call::Matmul& call, const std::string& fields, const char* more,
                          const char* finish);
std::string matmul_signature(const call::Matmul& call);

/// One that finishes with a program.
struct MatmulForm {
  explicit MatmulForm(const call::MatmulEpilogue& of) : call(of), map(of.epilogue, of.product) {}

  std::string source() const;
  std::string signature() const { return matmul_signature(call.matmul) + map.signature(); }

  const call::MatmulEpilogue& call;
  MapLaunch map;
};

}  // namespace reel::cuda
