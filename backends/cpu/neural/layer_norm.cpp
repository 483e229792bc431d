// Layer normalisation, bound by bytes. A row is read from memory once, and its other passes find it
// in the cache. The parameters' gradients are summed over fixed groups of rows, and then over the
// groups, so they do not depend on the number of threads.
#include <algorithm>
#include <array>
#include <cmath>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/neural/layer_norm.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t group_rows = 64;

// The median of three elements, so that one outlier is passed over.
float typical_of(const float* x, int64_t size) {
  const float a = x[0];
  const float b = x[size / 2];
  return std::max(std::min(a, b), std::min(std::max(a, b), x[size - 1]));
}

float sum_about(float centre, const float* x, int64_t size) {
  Vector sums = hn::Zero(Floats());
  int64_t i = 0;
  for (; i + width <= size; i += width)
    sums = hn::Add(sums, hn::Sub(load(x + i), hn::Set(Floats(), centre)));
  float total = hn::GetLane(hn::SumOfLanes(Floats(), sums));
  for (; i < size; ++i) total += x[i] - centre;
  return total;
}

// The mean is taken about a typical element, so that a large one costs no accuracy.
void normalise(const call::LayerNorm& call) {
  const int64_t size = call.x.size(1);
  parallel_for(call.x.size(0), size, [&call, size](int64_t begin, int64_t end) HWY_ATTR {
    const float* weight = call.weight.data<float>();
    const float* bias = call.bias.data<float>();
    const float share = 1 / static_cast<float>(size);
    for (int64_t row = begin; row < end; ++row) {
      const float* x = call.x.data<float>() + row * size;
      float* HWY_RESTRICT y = call.y.data<float>() + row * size;
      const float centre = typical_of(x, size);
      const float rest = sum_about(centre, x, size) * share;
      for (int64_t i = 0; i < size; ++i) y[i] = x[i] - centre - rest;
      const float scale = 1 / std::sqrt(dot(y, y, size) * share + static_cast<float>(call.eps));
      for (int64_t i = 0; i < size; ++i) y[i] = y[i] * scale * weight[i] + bias[i];
      std::ranges::copy(std::array{centre, rest, scale}, call.moments.data<float>() + 3 * row);
    }
  });
}

// With u the normalised row and g = dy * weight: dx = scale * (g - mean(g) - u * mean(g * u)).
void differentiate_row(const call::LayerNormGradient& call, int64_t row, int64_t size,
                       float* HWY_RESTRICT u, float* HWY_RESTRICT sums) {
  const float* x = call.x.data<float>() + row * size;
  const float* dy = call.dy.data<float>() + row * size;
  const float* weight = call.weight.data<float>();
  float* dx = call.dx.data<float>() + row * size;
  const float* moments = call.moments.data<float>() + 3 * row;
  const float centre = moments[0];
  const float rest = moments[1];
  const float scale = moments[2];
  REEL_INDEPENDENT
  for (int64_t i = 0; i < size; ++i) {
    u[i] = (x[i] - centre - rest) * scale;
    dx[i] = dy[i] * weight[i];
    sums[i] += dy[i] * u[i];
    sums[size + i] += dy[i];
  }
  const float shift = sum_of(dx, size) / static_cast<float>(size);
  const float slope = dot(dx, u, size) / static_cast<float>(size);
  for (int64_t i = 0; i < size; ++i) dx[i] = scale * (dx[i] - shift - u[i] * slope);
}

void differentiate(const call::LayerNormGradient& call) {
  const int64_t rows = call.x.size(0);
  const int64_t size = call.x.size(1);
  const int64_t groups = ceil_div(rows, group_rows);
  auto* partial = call.workspace.data<float>();
  parallel_for(groups, group_rows * size, [&](int64_t begin, int64_t end) HWY_ATTR {
    std::vector<float> u(size);
    std::fill(partial + begin * 2 * size, partial + end * 2 * size, 0.F);
    for (int64_t row = begin * group_rows; row < std::min(rows, end * group_rows); ++row) {
      differentiate_row(call, row, size, u.data(), partial + row / group_rows * 2 * size);
    }
  });
  float* HWY_RESTRICT total = call.dparameters.data<float>();
  std::fill_n(total, 2 * size, 0.F);
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t i = 0; i < 2 * size; ++i) total[i] += partial[group * 2 * size + i];
  }
}

int64_t partial_bytes(const call::LayerNormGradient& call) {
  return ceil_div(call.x.size(0), group_rows) * call.dparameters.bytes();
}

void install(Table& table) {
  table.entry<call::LayerNorm>() = {normalise, needs_float32_input};
  table.entry<call::LayerNormGradient>() = {differentiate, needs_float32_input, partial_bytes};
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
