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

  /// The inputs of one output. The last weight serves all from the fourth on.
  struct Taps {
    Span span;
    float weights[4];
  };

  ResampledAxis() = default;
  ResampledAxis(const call::Resample& call, int i, std::byte* table)
      : kind_(call.kind),
        align_corners_(call.align_corners),
        adjoint_(call.adjoint),
        in_(static_cast<int>(call.x.size(i + 1))),
        out_(static_cast<int>(call.y.size(i + 1))),
        kernel_(static_cast<int>(call.kernel[i])),
        stride_(static_cast<int>(call.stride[i])),
        padding_(static_cast<int>(call.padding[i])),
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
    return taps.weights[std::min((adjoint_ ? target : source) - taps.span.first, 3)];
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
    const int64_t first = int64_t{output} * in_ / out_;
    if (kind_ == Kind::nearest || in_ == out_) return mean_of(first, first + 1, 1);
    if (kind_ != Kind::adaptive_pool) return interpolated(output);
    const int64_t end = ((int64_t{output} + 1) * in_ + out_ - 1) / out_;
    return mean_of(first, end, end - first);
  }

  // A tap beyond an edge adds its weight to that of the edge.
  REEL_SHARED Taps interpolated(int output) const {
    const double centre = align_corners_ ? output * (out_ > 1 ? (in_ - 1.0) / (out_ - 1) : 0)
                                         : (output + 0.5) * (1.0 * in_ / out_) - 0.5;
    const int reach = kind_ == Kind::cubic ? 2 : 1;
    const auto below = static_cast<int>(scalar::math::floor(centre));
    const auto inside = [&](int i) { return std::min(std::max(i, 0), in_ - 1); };
    Taps taps{{inside(below + 1 - reach), inside(below + reach) + 1}};
    for (int i = below + 1 - reach; i <= below + reach; ++i) {
      constexpr double a = -0.75;
      const double d = i > below ? i - centre : centre - i;
      const double cubic =
          d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
      taps.weights[inside(i) - taps.span.first] += static_cast<float>(reach == 2 ? cubic : 1 - d);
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
  bool align_corners_, adjoint_;
  int in_, out_, kernel_, stride_, padding_;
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
