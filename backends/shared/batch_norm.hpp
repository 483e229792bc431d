#pragma once

#include <reel/core/calls.hpp>

namespace reel {

/// A `call::BatchNorm` as plain data, with what both backends compute for a channel.
///
/// With d = x - mean and gain = weight * scale, y = d * gain + bias. Its gradient is
/// dx = dy * gain + d * slope + offset, where slope = -gain * scale^2 * mean(dy * d) and
/// offset = -gain * mean(dy).
struct BatchNormChannels {
  enum Row { mean, variance, scale, gain, slope, offset, row_count };
  static_assert(row_count == call::BatchNorm::statistics_rows);

  const float *weight, *bias;
  float *statistics, *dparameters;
  int64_t rows, channels;
  double eps;

  explicit BatchNormChannels(const call::BatchNorm& call)
      : weight(call.weight.data<float>()),
        bias(call.bias.data<float>()),
        statistics(call.statistics.data<float>()),
        dparameters(call.dparameters.data<float>()),
        rows(call.x.size(0)),
        channels(call.x.size(1)),
        eps(call.eps) {}

  REEL_SHARED float* row(Row which) const { return statistics + which * channels; }

  /// The sums are of x - `centre` and of its square. The centre is the first row's value, so that a
  /// large mean costs no accuracy.
  REEL_SHARED void finish_forward(int64_t c, float centre, double sum, double squares) const {
    const auto count = static_cast<double>(rows);
    const double spread = squares - sum * sum / count;
    const double biased = (spread < 0 ? 0 : spread) / count;
    const double inverse = 1 / scalar::math::sqrt(biased + eps);
    row(mean)[c] = static_cast<float>(centre + sum / count);
    row(variance)[c] = static_cast<float>(biased * count / (count - 1));
    row(scale)[c] = static_cast<float>(inverse);
    row(gain)[c] = static_cast<float>(inverse * weight[c]);
  }

  /// The sums are of dy and of dy * (x - mean).
  REEL_SHARED void finish_backward(int64_t c, double sum, double products) const {
    const double inverse = row(scale)[c];
    const double share = -row(gain)[c] / static_cast<double>(rows);
    dparameters[c] = static_cast<float>(products * inverse);
    dparameters[channels + c] = static_cast<float>(sum);
    row(slope)[c] = static_cast<float>(share * inverse * inverse * products);
    row(offset)[c] = static_cast<float>(share * sum);
  }
};

}  // namespace reel
