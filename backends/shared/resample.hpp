// The weights of a `call::Resample`. A backend first fills a table for each axis, in the workspace.
#pragma once

#include <algorithm>
#include <reel/core/detail/scalar.hpp>
#include <reel/core/dispatch/calls/neural.hpp>

namespace reel {

/// Positions along an axis. Neither bound falls from one position's span to the next one's.
struct alignas(8) Span {
  int first, end;
};

class ResampledAxis {
 public:
  using Kind = call::Resample::Kind;

  /// The inputs of one output. The last weight serves all from the fourth on. With
  /// antialiasing they are instead the filter's centre, the inverse of its width, and its scale.
  struct Taps {
    Span span;
    float weights[4];
  };

  ResampledAxis() = default;
  ResampledAxis(const call::Resample& call, int i, std::byte* table)
      : kind_(call.kind),
        align_corners_(call.align_corners),
        adjoint_(call.adjoint),
        smooths_(call.antialias && call.x.size(i + 1) != call.y.size(i + 1)),
        in_(static_cast<int>(call.x.size(i + 1))),
        out_(static_cast<int>(call.y.size(i + 1))),
        kernel_(static_cast<int>(call.kernel[i])),
        stride_(static_cast<int>(call.stride[i])),
        padding_(static_cast<int>(call.padding[i])),
        step_(call.steps[i]),
        taps_(reinterpret_cast<Taps*>(table)),
        readers_(reinterpret_cast<Span*>(taps_ + out_)) {}

  static int64_t table_bytes(const call::Resample& call, int i) {
    return call.y.size(i + 1) * int64_t{sizeof(Taps)} +
           (call.adjoint ? call.x.size(i + 1) * int64_t{sizeof(Span)} : 0);
  }

  /// The sizes of the array that is read, and of the one that is written.
  REEL_SHARED int from() const { return adjoint_ ? out_ : in_; }
  REEL_SHARED int to() const { return adjoint_ ? in_ : out_; }

  /// To be called for each position below `entries()`, in any order, before those that follow.
  REEL_SHARED void fill(int i) const {
    if (i < out_) taps_[i] = taps_of(i);
    if (i < in_ && adjoint_) readers_[i] = {outputs_up_to(i, false), outputs_up_to(i, true)};
  }
  REEL_SHARED int entries() const { return std::max(out_, to()); }

  REEL_SHARED Span sources(int target) const {
    return adjoint_ ? readers_[target] : taps_[target].span;
  }
  REEL_SHARED float weight(int target, int source) const {
    const Taps& taps = taps_[adjoint_ ? source : target];
    const int tap = (adjoint_ ? target : source) - taps.span.first;
    return smooths_ ? smoothing(taps, tap) : taps.weights[std::min(tap, 3)];
  }

 private:
  REEL_SHARED static Taps mean_of(int64_t first, int64_t end, int64_t count) {
    const float share = 1 / static_cast<float>(count);
    return {{static_cast<int>(first), static_cast<int>(end)}, {share, share, share, share}};
  }

  REEL_SHARED Taps taps_of(int output) const {
    if (kind_ == Kind::pool || kind_ == Kind::pool_without_padding) {
      const int start = output * stride_ - padding_;
      const int margin = kind_ == Kind::pool ? padding_ : 0;
      return mean_of(std::max(start, 0), std::min(start + kernel_, in_),
                     std::min(start + kernel_, in_ + margin) - std::max(start, -margin));
    }
    if (smooths_) return smoothed(output);
    const int64_t first = step_ > 0 && in_ != out_
                              ? std::min(static_cast<int>(output * step_ + 1e-9), in_ - 1)
                              : int64_t{output} * in_ / out_;
    if (kind_ == Kind::nearest || in_ == out_) return mean_of(first, first + 1, 1);
    if (kind_ != Kind::adaptive_pool) return interpolated(output);
    const int64_t end = ((int64_t{output} + 1) * in_ + out_ - 1) / out_;
    return mean_of(first, end, end - first);
  }

  template <class T>
  REEL_SHARED static T cubic(T d, T a) {
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
  }

  REEL_SHARED double step() const {
    if (align_corners_) return out_ > 1 ? (in_ - 1.0) / (out_ - 1) : 0;
    return step_ > 0 ? step_ : 1.0 * in_ / out_;
  }

  REEL_SHARED float smoothing(const Taps& taps, int tap) const {
    const float gap = (static_cast<float>(tap) - taps.weights[0]) * taps.weights[1];
    const float d = gap < 0 ? -gap : gap;
    return taps.weights[2] *
           (kind_ == Kind::cubic ? cubic(std::min(d, 2.F), -0.5F) : std::max(1 - d, 0.F));
  }

  // Taps beyond an edge are left out.
  REEL_SHARED Taps smoothed(int output) const {
    const double width = std::max(step(), 1.0), centre = (output + 0.5) * step();
    const double reach = kind_ == Kind::cubic ? 2 * width : width;
    const Span span{std::max(static_cast<int>(::lround(centre - reach)), 0),
                    std::min(static_cast<int>(::lround(centre + reach)), in_)};
    Taps taps{span,
              {static_cast<float>(centre - 0.5 - span.first), static_cast<float>(1 / width), 1}};
    float total = 0;
    for (int tap = 0; tap < span.end - span.first; ++tap) total += smoothing(taps, tap);
    taps.weights[2] = 1 / total;
    return taps;
  }

  // A tap beyond an edge adds its weight to that of the edge.
  REEL_SHARED Taps interpolated(int output) const {
    const double centre = align_corners_ ? output * step() : (output + 0.5) * step() - 0.5;
    const int reach = kind_ == Kind::cubic ? 2 : 1;
    const auto below = static_cast<int>(scalar::math::floor(centre));
    const auto inside = [&](int i) { return std::min(std::max(i, 0), in_ - 1); };
    Taps taps{{inside(below + 1 - reach), inside(below + reach) + 1}};
    for (int i = below + 1 - reach; i <= below + reach; ++i) {
      const double d = i > below ? i - centre : centre - i;
      taps.weights[inside(i) - taps.span.first] +=
          static_cast<float>(reach == 2 ? cubic(d, -0.75) : 1 - d);
    }
    return taps;
  }

  // How many outputs have begun by that input, or else have ended before it.
  REEL_SHARED int outputs_up_to(int input, bool begun) const {
    int low = 0;
    for (int high = out_; low < high;) {
      const int middle = (low + high) / 2;
      const Span span = taps_of(middle).span;
      if ((begun ? span.first : span.end) <= input) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  Kind kind_;
  bool align_corners_, adjoint_, smooths_;
  int in_, out_, kernel_, stride_, padding_;
  double step_;
  Taps* taps_;
  Span* readers_;
};

struct ResampledAxes {
  ResampledAxis at[3];

  explicit ResampledAxes(const call::Resample& call) {
    std::byte* table = call.workspace.data();
    for (int i = 0; i < 3; table += ResampledAxis::table_bytes(call, i++)) at[i] = {call, i, table};
  }

  static int64_t workspace_bytes(const call::Resample& call) {
    int64_t bytes = 0;
    for (int i = 0; i < 3; ++i) bytes += ResampledAxis::table_bytes(call, i);
    return bytes;
  }
};

}  // namespace reel
