// Batch normalisation, bound by bytes: one pass sums each channel over fixed groups of rows, and a
// second applies what follows from the sums.
#include <algorithm>
#include <reel/backends/cpu/backend.hpp>
#include <reel/backends/cpu/parallel.hpp>
#include <reel/backends/shared/batch_norm.hpp>
#include <reel/backends/shared/support.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/batch_norm.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t group_rows = 128;

// With d = x - centre, and g = dy or else d: the sums of g and of g d over some rows.
void sum_rows(const float* x, const float* dy, const float* centre, int64_t rows, int64_t channels,
              float* HWY_RESTRICT sums) {
  std::fill_n(sums, 2 * channels, 0.F);
  for (int64_t row = 0; row < rows; ++row, x += channels) {
    const float* g = dy != nullptr ? dy + row * channels : nullptr;
    REEL_INDEPENDENT
    for (int64_t c = 0; c < channels; ++c) {
      const float d = x[c] - centre[c];
      const float term = g != nullptr ? g[c] : d;
      sums[c] += term;
      sums[channels + c] += term * d;
    }
  }
}

template <class Finish>
void sum_channels(const Array& x, const float* dy, const float* centre, const Array& workspace,
                  const Finish& finish) {
  const int64_t rows = x.size(0);
  const int64_t channels = x.size(1);
  const int64_t groups = ceil_div(rows, group_rows);
  auto* partial = workspace.data<float>();
  parallel_for(groups, group_rows * channels, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      const int64_t at = group * group_rows * channels;
      sum_rows(x.data<float>() + at, dy != nullptr ? dy + at : nullptr, centre,
               std::min(group_rows, rows - group * group_rows), channels,
               partial + group * 2 * channels);
    }
  });
  for (int64_t c = 0; c < channels; ++c) {
    double first = 0;
    double second = 0;
    for (int64_t group = 0; group < groups; ++group) {
      first += partial[group * 2 * channels + c];
      second += partial[(group * 2 + 1) * channels + c];
    }
    finish(c, first, second);
  }
}

// out = (x - mean) * slope + offset, plus dy * gain if there is a dy.
void apply_rows(const BatchNormChannels& norm, const float* x, const float* dy, float* out,
                int64_t rows) {
  const int64_t channels = norm.channels;
  const float* mean = norm.row(BatchNormChannels::mean);
  const float* slope = norm.row(dy != nullptr ? BatchNormChannels::slope : BatchNormChannels::gain);
  const float* offset = dy != nullptr ? norm.row(BatchNormChannels::offset) : norm.bias;
  const float* gain = norm.row(BatchNormChannels::gain);
  for (int64_t at = 0; at < rows * channels; at += channels) {
    REEL_INDEPENDENT
    for (int64_t c = 0; c < channels; ++c) {
      const float value = (x[at + c] - mean[c]) * slope[c] + offset[c];
      out[at + c] = dy != nullptr ? value + dy[at + c] * gain[c] : value;
    }
  }
}

void run(const call::BatchNorm& call) {
  const BatchNormChannels norm(call);
  const auto* x = call.x.data<float>();
  const auto* dy = call.dy.data<float>();
  if (dy == nullptr) {
    sum_channels(call.x, nullptr, x, call.workspace, [&](int64_t c, double sum, double squares) {
      norm.finish_forward(c, x[c], sum, squares);
    });
  } else {
    sum_channels(
        call.x, dy, norm.row(BatchNormChannels::mean), call.workspace,
        [&](int64_t c, double sum, double products) { norm.finish_backward(c, sum, products); });
  }
  parallel_for(norm.rows, norm.channels, [&](int64_t begin, int64_t end) {
    const int64_t at = begin * norm.channels;
    apply_rows(norm, x + at, dy != nullptr ? dy + at : nullptr, call.out.data<float>() + at,
               end - begin);
  });
}

int64_t partial_bytes(const call::BatchNorm& call) {
  return ceil_div(call.x.size(0), group_rows) * 2 * call.x.size(1) * int64_t{sizeof(float)};
}

void install(Table& table) {
  table.entry<call::BatchNorm>() = {run, has_float32_input, partial_bytes};
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
void install_batch_norm(Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); }
}  // namespace reel::cpu
#endif
