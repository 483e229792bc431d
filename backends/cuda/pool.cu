// Max pooling, bound by bytes. A thread takes a pack of channels: of one output, or for the
// gradient of one input, for which it visits the windows that cover it. So nothing needs an atomic.
#include <reel/backends/cuda/kernel.cuh>
#include <reel/backends/cuda/packs.cuh>
#include <reel/backends/shared/pool.hpp>

namespace reel::cuda {
namespace {

template <int Count>
struct alignas(Count) Choices {
  uint8_t at[Count];
};

struct Work {
  PoolGeometry pool;
  void *x, *y, *choices;
  unsigned threads, packs;  // the last in one position
};

template <class P>
__global__ void choose(const __grid_constant__ Work work) {
  await_turn();
  if (thread_index() >= work.threads) return;
  const auto item = static_cast<unsigned>(thread_index());
  P best;
  Choices<P::size> chosen{};
  for (float& value : best.at) value = -INFINITY;
  bool first = true;
  work.pool.for_window(item / work.packs, [&](int tap, int64_t input) {
    const P x = P::load(work.x, input * work.packs + item % work.packs);
    for (int i = 0; i < P::size; ++i) {
      const bool better = first || x.at[i] > best.at[i] || (isnan(x.at[i]) && !isnan(best.at[i]));
      best.at[i] = better ? x.at[i] : best.at[i];
      chosen.at[i] = better ? tap : chosen.at[i];
    }
    first = false;
  });
  best.store(work.y, item);
  static_cast<Choices<P::size>*>(work.choices)[item] = chosen;
}

// Along one axis: the outputs whose windows span an input, and the tap at which each meets it.
struct Cover {
  int shifted, stride, dilation, first, last;

  __device__ Cover(const PoolGeometry& pool, int i, int place)
      : shifted(place + pool.padding[i]), stride(pool.stride[i]), dilation(pool.dilation[i]) {
    const int reach = (pool.kernel[i] - 1) * dilation;
    first = shifted <= reach ? 0 : (shifted - reach + stride - 1) / stride;
    last = min(shifted / stride, pool.out[i] - 1);
  }
  /// Negative between two taps.
  __device__ int tap(int output) const {
    const int gap = shifted - output * stride;
    if (dilation == 1) return gap;
    return gap % dilation == 0 ? gap / dilation : -1;
  }
};

template <class P>
__global__ void route(const __grid_constant__ Work work) {
  await_turn();
  if (thread_index() >= work.threads) return;
  const auto item = static_cast<unsigned>(thread_index());
  const PoolGeometry& pool = work.pool;
  int place[3];
  const int64_t sample = PoolGeometry::locate(item / work.packs, pool.in, place);
  const Cover depth(pool, 0, place[0]);
  const Cover height(pool, 1, place[1]);
  const Cover width(pool, 2, place[2]);
  P sum{};
  for (int d = depth.first; d <= depth.last; ++d) {
    for (int h = height.first; h <= height.last; ++h) {
      for (int w = width.first; w <= width.last; ++w) {
        if ((depth.tap(d) | height.tap(h) | width.tap(w)) < 0) continue;
        const int tap =
            (depth.tap(d) * pool.kernel[1] + height.tap(h)) * pool.kernel[2] + width.tap(w);
        const int64_t at =
            (((sample * pool.out[0] + d) * pool.out[1] + h) * pool.out[2] + w) * work.packs +
            item % work.packs;
        const auto chosen = static_cast<const Choices<P::size>*>(work.choices)[at];
        const P dy = P::load(work.y, at);
        for (int i = 0; i < P::size; ++i) sum.at[i] += chosen.at[i] == tap ? dy.at[i] : 0;
      }
    }
  }
  sum.store(work.x, item);
}

void pool(const call::MaxPool& call) {
  with_pack(call.x.size(4), {&call.x, &call.y}, [&](auto pack) {
    using P = decltype(pack);
    const Work work{PoolGeometry(call),
                    call.x.data(),
                    call.y.data(),
                    call.choices.data(),
                    static_cast<unsigned>((call.gradient ? call.x : call.y).numel() / P::size),
                    static_cast<unsigned>(call.x.size(4) / P::size)};
    launch_each(context(call.x.device()), call.gradient ? route<P> : choose<P>, work.threads, work);
  });
}

}  // namespace

void install_pool(Table& table) {
  table.entry<call::MaxPool>() = {pool, [](const call::MaxPool& call) {
                                    return is_narrow_float(call.x) && call.x.numel() <= INT32_MAX;
                                  }};
}

}  // namespace reel::cuda
