#pragma once

#include <reel/autograd/tensor.hpp>

namespace reel {

/// For `Autocast`: `linear` multiplies in FP8. A layer stays in 16 bits if its two widths are not
/// multiples of 16, or if it is too small to gain.
struct Fp8 {
  int64_t least_rows = 1024;
  /// For the harmonic mean of its two widths.
  int64_t least_width = 768;
};

/// Mixed precision. While it is in scope on this thread, matrix products and convolutions take
/// their float32 inputs as `type`, which is bfloat16 or float16, and give that type. They still
/// accumulate in float32, and weights and their gradients stay float32. Sums, statistics,
/// `layer_norm`, `softmax`, `exp` and `pow` give float32 for 16-bit inputs. float64 is left alone,
/// and float32 as `type` turns it off.
class REEL_API Autocast {
 public:
  explicit Autocast(DType type = DType::bfloat16, const std::optional<Fp8>& fp8 = {});
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

  /// float32 outside any scope.
  static DType type();
  static const std::optional<Fp8>& fp8();
  // For writing operations: an input, which need not be defined, as a product or as a sum takes it.
  static Tensor lowered(const Tensor& x);
  static Tensor raised(Tensor x);

 private:
  DType outer_;
  std::optional<Fp8> outer_fp8_;
};

}  // namespace reel
