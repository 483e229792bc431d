#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/neural/long_kernels.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::detail {

Tensor convolve_long_kernel(const Tensor& x, const Tensor& weight,
                            const call::Convolution& settings, const Shape& shape) {
  constexpr int64_t most_taps = 32, most_weights = 1 << 27;
  const int64_t groups = settings.groups;
  const int64_t length = weight.size(-1);
  const int64_t fold = ceil_div(length - 1, most_taps - 1);  // frames
  if (x.device().is_cpu() || x.rank() != 3 || size_of(x.dtype()) != 2 || x.numel() == 0 ||
      weight.numel() == 0 || fold < 2 || settings.stride[0] * settings.dilation[0] != 1 ||
      (groups > 1 && weight.size(1) == 1) || weight.numel() * fold > most_weights)
    return {};
  const int64_t taps = ceil_div(length + fold - 1, fold);
  const int64_t steps = ceil_div(shape[1], fold);

  // The kernel of each output frame in a step begins one frame later.
  std::vector<Tensor> phases;
  phases.reserve(fold);
  for (int64_t phase = 0; phase < fold; ++phase)
    phases.push_back(
        pad(weight, 2, phase, taps * fold - length - phase).unflatten(0, {groups, -1}));
  const Tensor kernel =
      stack(phases, 1).flatten(0, 2).unflatten(2, {taps, fold}).permute({0, 3, 1, 2}).flatten(1, 2);

  const int64_t before = settings.padding[0];
  const Tensor frames = pad(x, 1, before, (steps + taps - 1) * fold - before - x.size(1));
  const Tensor folded =
      frames.unflatten(2, {groups, -1}).unflatten(1, {-1, fold}).transpose(2, 3).flatten(2);
  return conv1d(folded, kernel, {}, {.groups = groups})
      .unflatten(2, {groups, fold, -1})
      .transpose(2, 3)
      .reshape(shape.with(1, steps * fold))
      .slice(1, 0, shape[1]);
}

}  // namespace reel::detail
