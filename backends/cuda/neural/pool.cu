// Max pooling, bound by bytes. A thread takes a pack of channels: of one output, or for the
// gradient of one input, for which it visits the windows that cover it. So nothing needs an atomic.
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/cuda/runtime/packs.cuh>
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

// The usual windows, `Size` by `Size` at a stride of 2, unrolled so that all loads are in flight at
// once. A thread takes a place of a grid of `height` by `width`.
struct Spot {
  int sample, row, column, pack;

  __device__ Spot(const Work& work, unsigned height, unsigned width) {
    const auto item = static_cast<unsigned>(thread_index());
    pack = static_cast<int>(item % work.packs);
    column = static_cast<int>(item / work.packs % width);
    row = static_cast<int>(item / work.packs / width % height);
    sample = static_cast<int>(item / work.packs / width / height);
  }
  __device__ static bool is_inside(const int* sizes, int h, int w) {
    return h >= 0 && h < sizes[1] && w >= 0 && w < sizes[2];
  }
  /// Of the nearest place that is inside.
  __device__ int index(const Work& work, const int* sizes, int h, int w) const {
    return ((sample * sizes[1] + min(max(h, 0), sizes[1] - 1)) * sizes[2] +
            min(max(w, 0), sizes[2] - 1)) *
               static_cast<int>(work.packs) +
           pack;
  }
};

template <class P, int Size>
__global__ void choose_in_square(const __grid_constant__ Work work) {
  await_turn();
  if (thread_index() >= work.threads) return;
  const PoolGeometry& pool = work.pool;
  const Spot spot(work, pool.out[1], pool.out[2]);
  const int top = 2 * spot.row - pool.padding[1];
  const int left = 2 * spot.column - pool.padding[2];
  P best;
  int taps[P::size];
  // A place in the padding stands for the nearest that is not, which is in the window too.
#pragma unroll
  for (int k = 0; k < Size * Size; ++k) {
    const int h = min(max(top + k / Size, 0), pool.in[1] - 1);
    const int w = min(max(left + k % Size, 0), pool.in[2] - 1);
    const P x = P::load(work.x, spot.index(work, pool.in, h, w));
    for (int i = 0; i < P::size; ++i) {
      const bool better = k == 0 || (!(x.at[i] <= best.at[i]) && !isnan(best.at[i]));
      best.at[i] = better ? x.at[i] : best.at[i];
      taps[i] = better ? (h - top) * Size + w - left : taps[i];
    }
  }
  Choices<P::size> chosen;
  for (int i = 0; i < P::size; ++i) chosen.at[i] = taps[i];
  best.store(work.y, thread_index());
  static_cast<Choices<P::size>*>(work.choices)[thread_index()] = chosen;
}

__host__ __device__ int patches(const PoolGeometry& pool, int i) {
  return (pool.in[i] + pool.padding[i] + 1) / 2;
}

// A thread takes a patch of 2 by 2 of the padded input: the corner of one window, and the far edges
// of up to three more.
template <class P, int Size>
__global__ void route_in_square(const __grid_constant__ Work work) {
  await_turn();
  if (thread_index() >= work.threads) return;
  const PoolGeometry& pool = work.pool;
  const Spot spot(work, patches(pool, 1), patches(pool, 2));
  P sums[2][2] = {};
#pragma unroll
  for (int k = Size == 3 ? 3 : 0; k >= 0; --k) {
    const int at = spot.index(work, pool.out, spot.row - k / 2, spot.column - k % 2);
    const bool exists = Spot::is_inside(pool.out, spot.row - k / 2, spot.column - k % 2);
    const auto chosen = static_cast<const Choices<P::size>*>(work.choices)[at];
    const P dy = P::load(work.y, at);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int h = k / 2 * 2 + j / 2;
      const int w = k % 2 * 2 + j % 2;
      for (int i = 0; i < P::size && h < Size && w < Size; ++i)
        sums[j / 2][j % 2].at[i] += exists && chosen.at[i] == h * Size + w ? dy.at[i] : 0;
    }
  }
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    const int h = 2 * spot.row + j / 2 - pool.padding[1];
    const int w = 2 * spot.column + j % 2 - pool.padding[2];
    if (Spot::is_inside(pool.in, h, w))
      sums[j / 2][j % 2].store(work.x, spot.index(work, pool.in, h, w));
  }
}

// 2 or 3 for the usual windows, and otherwise 0.
int64_t square_size(const call::MaxPool& call) {
  const int64_t size = call.kernel[1];
  const bool usual = call.x.size(1) == 1 && call.y.size(1) == 1 &&
                     call.kernel == Dims{1, size, size} && call.stride.part(1, 3) == Dims{2, 2} &&
                     call.dilation.product() == 1;
  return usual && (size == 2 || size == 3) ? size : 0;
}

void pool(const call::MaxPool& call) {
  with_pack(call.x.size(4), {&call.x, &call.y}, [&](auto pack) {
    using P = decltype(pack);
    Work work{PoolGeometry(call),
              call.x.data(),
              call.y.data(),
              call.choices.data(),
              static_cast<unsigned>((call.gradient ? call.x : call.y).numel() / P::size),
              static_cast<unsigned>(call.x.size(4) / P::size)};
    auto kernel = call.gradient ? route<P> : choose<P>;
    if constexpr (P::size > 1) {
      if (const int64_t size = square_size(call); size != 0 && call.gradient) {
        kernel = size == 2 ? route_in_square<P, 2> : route_in_square<P, 3>;
        work.threads = call.x.size(0) * patches(work.pool, 1) * patches(work.pool, 2) * work.packs;
      } else if (size != 0) {
        kernel = size == 2 ? choose_in_square<P, 2> : choose_in_square<P, 3>;
      }
    }
    launch_each(context(call.x.device()), kernel, work.threads, work);
  });
}

// The kernels count the elements of x and y in 32 bits. Padding can give y one more position.
const char* declines(const call::MaxPool& call) {
  Shape largest = call.x.shape();
  for (int i = 0; i < 3; ++i) largest[i + 1] += call.padding[i] > 0 ? 1 : 0;
  if (!is_narrow_float(call.x)) return "it is not a float of 32 bits or fewer";
  return unless(largest.product() <= INT32_MAX, "it has 2^31 elements or more");
}

}  // namespace

const Installer installer([](Table& table) { table.entry<call::MaxPool>() = {pool, declines}; });

}  // namespace reel::cuda
