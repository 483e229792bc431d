// What the normalisations and the variance share.
#pragma once

#include <reel/autograd/operand.hpp>

namespace reel {

/// The elements over which statistics are taken: along `axes`, and where `live` holds if it is
/// defined.
struct Population {
  /// `lengths` is [batch], for x [batch, time, ...].
  Population(const char* who, const Tensor& x, const Dims& along, const Tensor& lengths = {});

  /// With zeros elsewhere.
  Tensor only_live(Tensor x) const;
  /// Of an x that is 0 where it is not live. The axes are kept.
  Tensor mean(const Tensor& x) const;

  struct Centred {
    Tensor deviation, mean;
  };
  /// Such an x less its mean. That is exactly 0 for a constant, and a large mean costs no accuracy.
  /// With `holds_mean`, no gradient flows through the mean.
  Centred centred(Tensor x, bool holds_mean = false) const;

  Dims axes;
  Tensor live;
  Operand count = 1;
};

}  // namespace reel
