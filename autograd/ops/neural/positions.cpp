#include <numbers>
#include <reel/autograd/operations.hpp>

namespace reel {
namespace {

// float64 [length, pairs]
Tensor angles(const char* who, int64_t length, int64_t width, const RotaryOptions& options,
              Device device) {
  const auto& [offset, base, interleaved, stretch, short_wave, long_wave] = options;
  if (length < 0 || width < 0 || !(base > 0))
    fail(who, ": the length is ", length, ", the width ", width, " and the base ", base);
  if (!offset.is_number && offset.tensor.rank() != 0)
    fail(who, ": the offset is ", offset.tensor.shape(), ", but must have no axes");
  if (!(stretch > 0) || (long_wave != 0 && !(short_wave > 0 && short_wave < long_wave)))
    fail(who, ": the stretch must be positive, and short_wave between 0 and long_wave");
  Tensor speeds = pow(base, arange(0, width, 2, device).to(DType::float64) / -width);
  if (long_wave != 0) {
    const Tensor turns = speeds * (long_wave / (2 * std::numbers::pi));
    const Tensor kept = clamp((turns - 1) / (long_wave / short_wave - 1), 0, 1);
    speeds = speeds * (kept + (1 - kept) / stretch);
  } else if (stretch != 1) {
    speeds = speeds / stretch;
  }
  return outer(arange(length, device) + offset, speeds);
}

}  // namespace

Tensor sinusoidal_positions(int64_t length, int64_t width, const SinusoidOptions& options) {
  const Tensor turns =
      angles("sinusoidal_positions", length, width, {options.offset, options.base}, options.device);
  return stack({sin(turns), cos(turns)}, -1).flatten(1).slice(1, 0, width).to(DType::float32);
}

Tensor rotary(const Tensor& x, const RotaryOptions& options) {
  if (x.rank() < 2 || x.size(-1) % 2 != 0 || !is_floating(x.dtype())) {
    fail("rotary: the input is ", x.dtype(), " ", x.shape(),
         ", not floating [..., time, an even size]");
  }
  const int64_t pairs = x.size(-1) / 2;
  const Tensor turns = angles("rotary", x.size(-2), x.size(-1), options, x.device());
  const Tensor cosine = cos(turns).to(lane_of(x.dtype()));
  const Tensor sine = sin(turns).to(cosine.dtype());
  const int axis = options.interleaved ? -1 : -2;
  const std::vector<Tensor> p =
      unbind(x.unflatten(-1, options.interleaved ? Shape{pairs, 2} : Shape{2, pairs}), axis);
  return stack({p[0] * cosine - p[1] * sine, p[1] * cosine + p[0] * sine}, axis)
      .flatten(-2)
      .to(x.dtype());
}

}  // namespace reel
