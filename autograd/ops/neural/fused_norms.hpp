// Normalisations as a few programs, with gradients to match, so that they are quick even when they
// are not compiled. They have no second derivative.
#pragma once

#include <reel/autograd/normalization.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/exporter.hpp>

namespace reel::detail {

// The arguments have been checked. The output is not defined if there is no fused form for them.

/// Layer normalisation if it `centres` the rows, and otherwise RMS. The result is of that `type`.
Tensor fused_row_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                      bool centres, DType type);
BatchNormResult fused_batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                 const NormalizationOptions& options);
Tensor fused_group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                        const NormalizationOptions& options);

inline bool may_fuse_norm(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const auto fits = [](const Tensor& t) {
    return !t.defined() || lane_of(t.dtype()) == DType::float32;
  };
  return x.numel() > 0 && x.size(-1) > 1 && fits(x) && fits(weight) && fits(bias) &&
         !needs_second_derivative() && exporter() == nullptr;
}

}  // namespace reel::detail
