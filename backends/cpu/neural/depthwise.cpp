// Depthwise convolution, bound by loads from the first-level cache. Vectors run along the channels.
// All three passes are sums of products of rows, with the weight as [taps, channels].
#include <algorithm>
#include <reel/backends/cpu/neural/depthwise.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/neural/depthwise.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using Pass = call::Convolution::Pass;

// `count` pairs of rows, each so many floats after the last.
struct Pairs {
  const float *a, *b;
  int64_t a_step, b_step, count;
};

template <int Vectors>
HWY_INLINE void sum_vectors(float* out, const float* start, const Pairs& pairs, int64_t c) {
  Vector sums[Vectors];
  for (int v = 0; v < Vectors; ++v) sums[v] = load(start + c + v * width);
  for (int64_t j = 0, a = c, b = c; j < pairs.count; ++j, a += pairs.a_step, b += pairs.b_step) {
    for (int v = 0; v < Vectors; ++v)
      sums[v] = hn::MulAdd(load(pairs.a + a + v * width), load(pairs.b + b + v * width), sums[v]);
  }
  for (int v = 0; v < Vectors; ++v) store(sums[v], out + v * width);
}

// out[c] = start[c] + the sum over the pairs of a[c] * b[c]. The first two may be the same.
HWY_INLINE void sum_products(float* out, const float* start, const Pairs pairs, int64_t channels) {
  if (channels < width) {
    for (int64_t c = 0; c < channels; ++c) {
      float sum = start[c];
      for (int64_t j = 0; j < pairs.count; ++j)
        sum += pairs.a[j * pairs.a_step + c] * pairs.b[j * pairs.b_step + c];
      out[c] = sum;
    }
    return;
  }
  float last[width] = {};  // it overlaps the vector before it
  if (channels % width != 0) sum_vectors<1>(last, start, pairs, channels - width);
  int64_t c = 0;
  for (; c + 4 * width <= channels; c += 4 * width) sum_vectors<4>(out + c, start, pairs, c);
  for (; c + 2 * width <= channels; c += 2 * width) sum_vectors<2>(out + c, start, pairs, c);
  for (; c + width <= channels; c += width) sum_vectors<1>(out + c, start, pairs, c);
  if (c < channels) store(load(last), out + channels - width);
}

// The output or the input's gradient, in 1-D.
void slide(const call::Convolution& call) {
  const bool adjoint = call.pass == Pass::input_gradient;
  const int64_t channels = call.weight.size(0);
  const int64_t kernel = call.weight.size(2);
  const int64_t stride = call.stride[0];
  const int64_t padding = call.padding[0];
  std::vector<float> taps((kernel + 1) * channels);  // the last row stays 0, for a missing bias
  const float* weight = call.weight.data<float>();
  for (int64_t c = 0; c < channels; ++c) {
    for (int64_t k = 0; k < kernel; ++k) taps[k * channels + c] = weight[c * kernel + k];
  }
  const float* bias = call.bias.defined() ? call.bias.data<float>() : &taps[kernel * channels];
  const Array& from = adjoint ? call.y : call.x;
  const Array& to = adjoint ? call.x : call.y;
  const int64_t from_rows = from.size(1);
  const int64_t to_rows = to.size(1);
  const auto pairs_of = [&](int64_t sample, int64_t t) {
    // Tap k joins output o to input o stride + k - padding.
    const int64_t origin = adjoint ? t + padding : t * stride - padding;
    const int64_t first = adjoint ? ceil_div(std::max<int64_t>(origin - kernel + 1, 0), stride)
                                  : std::max<int64_t>(origin, 0);
    const int64_t end = std::min(from_rows, adjoint ? origin / stride + 1 : origin + kernel);
    if (end <= first) return Pairs{};
    return Pairs{&taps[(adjoint ? origin - first * stride : first - origin) * channels],
                 from.data<float>() + (sample * from_rows + first) * channels,
                 adjoint ? -stride * channels : channels, channels, end - first};
  };
  parallel_for(to.size(0) * to_rows, kernel * channels / 4,
               [&](int64_t begin, int64_t end) HWY_ATTR {
                 for (int64_t row = begin; row < end; ++row)
                   sum_products(to.data<float>() + row * channels, bias,
                                pairs_of(row / to_rows, row % to_rows), channels);
               });
}

// One axis of a convolution. A 1-D one has a height of 1.
struct Axis {
  int64_t in = 1, out = 1, kernel = 1, stride = 1, padding = 0;

  Axis(const call::Convolution& call, int i) {
    if (i < 0) return;
    in = call.x.size(i + 1);
    out = call.y.size(i + 1);
    kernel = call.weight.size(i + 2);
    stride = call.stride[i];
    padding = call.padding[i];
  }
};

// The result's rows are cut into stretches that fit the cache, and those are dealt to groups, each
// with sums of its own. The groups depend on the shapes alone.
void weight_gradient(const call::Convolution& call) {
  constexpr int64_t stretch = 32;
  const Axis down(call, call.x.rank() - 4);
  const Axis across(call, call.x.rank() - 3);
  const int64_t channels = call.weight.size(0);
  const int64_t taps = down.kernel * across.kernel;
  const int64_t stretches = ceil_div(across.out, stretch);
  const int64_t items = call.y.size(0) * down.out * stretches;
  const int64_t groups = std::min<int64_t>(64, ceil_div(items, 8));
  const float* x = call.x.data<float>();
  const float* dy = call.y.data<float>();
  const auto add_stretch = [&](float* sums, int64_t row, int64_t start) HWY_ATTR {
    for (int64_t i = 0; i < down.kernel; ++i) {
      const int64_t h = row % down.out * down.stride + i - down.padding;
      for (int64_t j = 0; j < across.kernel && h >= 0 && h < down.in; ++j) {
        const int64_t shift = j - across.padding;
        const int64_t first = std::max(start, ceil_div(-shift, across.stride));
        const int64_t end =
            std::min({start + stretch, across.out, ceil_div(across.in - shift, across.stride)});
        if (end <= first) continue;
        const int64_t source =
            (row / down.out * down.in + h) * across.in + first * across.stride + shift;
        float* sum = sums + (i * across.kernel + j) * channels;
        sum_products(sum, sum,
                     {dy + (row * across.out + first) * channels, x + source * channels, channels,
                      across.stride * channels, end - first},
                     channels);
      }
    }
  };
  std::vector<float> sums(groups * taps * channels);
  parallel_for(groups, call.y.numel() * taps / groups / 4, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      for (int64_t item = items * group / groups; item < items * (group + 1) / groups; ++item)
        add_stretch(&sums[group * taps * channels], item / stretches, item % stretches * stretch);
    }
  });
  float* out = call.weight.data<float>();
  parallel_for(taps, groups * channels, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t k = begin; k < end; ++k) {
      float* total = &sums[k * channels];
      for (int64_t group = 1; group < groups; ++group) {
        for (int64_t c = 0; c < channels; ++c) total[c] += total[group * taps * channels + c];
      }
      for (int64_t c = 0; c < channels; ++c) out[c * taps + k] = total[c];
    }
  });
}

void convolve(const call::Convolution& call) {
  (call.pass == Pass::weight_gradient ? weight_gradient : slide)(call);
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(convolve);
void convolve_depthwise(const call::Convolution& call) { HWY_DYNAMIC_DISPATCH(convolve)(call); }
}  // namespace reel::cpu
#endif
