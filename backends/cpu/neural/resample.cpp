// Average pooling and interpolation, bound by bytes. For a stretch of one row of the result, the
// rows that it reads are first blended into a line, in the cache, which is then resampled along its
// width with the channels in vectors.
#include <algorithm>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/resample.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/neural/resample.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// One thread's.
class Resampler {
 public:
  Resampler(const call::Resample& call, const ResampledAxes& axes)
      : depth_(axes.at[0]),
        height_(axes.at[1]),
        across_(axes.at[2]),
        channels_(call.x.size(4)),
        from_((call.adjoint ? call.y : call.x).data<float>()),
        to_((call.adjoint ? call.x : call.y).data<float>()) {}

  /// `row` counts over the batch, the depth and the height.
  void write(int64_t row, Span columns) {
    const Span read{across_.sources(columns.first).first, across_.sources(columns.end - 1).end};
    blend_rows(row, read);
    float* out = to_ + (row * across_.to() + columns.first) * channels_;
    const float* stop = out + (columns.end - columns.first) * channels_;
    for (int column = columns.first; column < columns.end; ++column, out += channels_) {
      const Span span = across_.sources(column);
      const int count = span.end - span.first;
      const float* line = line_.data() + (span.first - read.first) * channels_;
      if (count == 1) {
        blend_few<1>(out, stop, line, column, span.first);
      } else if (count == 2) {
        blend_few<2>(out, stop, line, column, span.first);
      } else {
        blend_many(out, stop, line, column, span);
      }
    }
  }

 private:
  void blend_rows(int64_t row, Span columns) {
    const auto h = static_cast<int>(row % height_.to());
    const auto d = static_cast<int>(row / height_.to() % depth_.to());
    const int64_t sample = row / height_.to() / depth_.to();
    const int64_t count = (columns.end - columns.first) * channels_;
    if (count + width > std::ssize(line_)) line_.resize(count + width);
    float* HWY_RESTRICT line = line_.data();
    std::fill_n(line, count, 0.F);
    for (int i = depth_.sources(d).first; i < depth_.sources(d).end; ++i) {
      for (int j = height_.sources(h).first; j < height_.sources(h).end; ++j) {
        const float weight = depth_.weight(d, i) * height_.weight(h, j);
        const int64_t source = (sample * depth_.from() + i) * height_.from() + j;
        const float* x = from_ + (source * across_.from() + columns.first) * channels_;
        for (int64_t k = 0; k < count; ++k) line[k] += weight * x[k];
      }
    }
  }

  // In these two, the last vector may spill into the next columns, which are written later, but not
  // past `stop`.
  template <int Count>
  HWY_INLINE void blend_few(float* out, const float* stop, const float* line, int column,
                            int first) const {
    Vector weights[Count];
    for (int k = 0; k < Count; ++k)
      weights[k] = hn::Set(Floats(), across_.weight(column, first + k));
    const int64_t channels = channels_;
    for (int64_t c = 0; c < channels; c += width) {
      Vector sum = hn::Mul(weights[0], load(line + c));
      for (int k = 1; k < Count; ++k)
        sum = hn::MulAdd(weights[k], load(line + k * channels + c), sum);
      store_first(sum, out + c, stop - (out + c));
    }
  }

  HWY_INLINE void blend_many(float* out, const float* stop, const float* line, int column,
                             Span span) {
    const int count = span.end - span.first;
    if (count > std::ssize(weights_)) weights_.resize(count);
    float* weights = weights_.data();
    for (int k = 0; k < count; ++k) weights[k] = across_.weight(column, span.first + k);
    const int64_t channels = channels_;
    for (int64_t c = 0; c < channels; c += width) {
      Vector sum = hn::Zero(Floats());
      for (int k = 0; k < count; ++k)
        sum = hn::MulAdd(hn::Set(Floats(), weights[k]), load(line + k * channels + c), sum);
      store_first(sum, out + c, stop - (out + c));
    }
  }

  ResampledAxis depth_, height_, across_;
  int64_t channels_;
  const float* from_;
  float* to_;
  std::vector<float> line_, weights_;
};

void resample(const call::Resample& call) {
  const ResampledAxes axes(call);
  for (const ResampledAxis& axis : axes.at) {
    parallel_for(axis.entries(), 16, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) axis.fill(static_cast<int>(i));
    });
  }
  const Array& to = call.adjoint ? call.x : call.y;
  const int64_t columns = to.size(3);
  const int64_t stretch = std::max<int64_t>(16, 2048 / to.size(4));
  const int64_t stretches = ceil_div(columns, stretch);
  const int64_t items = to.shape().part(0, 3).product() * stretches;
  parallel_for(
      items, (call.x.numel() + call.y.numel()) / items, [&](int64_t begin, int64_t end) HWY_ATTR {
        Resampler resampler(call, axes);
        for (int64_t item = begin; item < end; ++item) {
          const int64_t first = item % stretches * stretch;
          resampler.write(item / stretches, {static_cast<int>(first),
                                             static_cast<int>(std::min(first + stretch, columns))});
        }
      });
}

void install(Table& table) {
  table.entry<call::Resample>() = {resample, needs_float32_input, ResampledAxes::workspace_bytes};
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
