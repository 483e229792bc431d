// Depthwise convolution in 1 and 2 dimensions, bound by instructions. A thread takes a pack of
// channels, and multiplies a run of a row by 8 taps at a time, so that it uses each value that it
// loads often. A 1-D convolution has a height of 1.
#include <bit>
#include <reel/backends/cuda/neural/depthwise.hpp>
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/cuda/runtime/packs.cuh>

namespace reel::cuda {
namespace {

using Pass = call::Convolution::Pass;

constexpr int taps = 8, widest_pack = 4;

__host__ __device__ constexpr int run_for(int down) { return 8 / down; }

template <class T>
struct Images {
  T* data;
  int height, width;

  explicit Images(const Array& x)
      : data(x.data<T>()),
        height(x.rank() == 4 ? static_cast<int>(x.size(1)) : 1),
        width(static_cast<int>(x.size(-2))) {}

  /// `row` counts over the batch. Zeros outside it, and after the `needed` ones.
  template <class P, int Count>
  __device__ void load(P (&values)[Count], int row, int first, int pack, int packs,
                       int needed = Count) const {
    const auto* from = reinterpret_cast<const typename P::Raw*>(data) +
                       (int64_t{row} * width + first) * packs + pack;
    const int end = min(needed, width - first);
    typename P::Raw raw[Count] = {};
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i >= -first && i < end) raw[i] = from[int{i * packs}];
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = P::of(raw[i]);
  }
};

// to[t] is the sum over k of weight[k] * from[(t * down + k - padding) / up], where that divides.
// The stride is `down` for the output. For the input's gradient it is `up`, and the kernel is
// reversed.
struct Axis {
  int kernel = 1, down = 1, up = 1, padding = 0;

  Axis(const call::Convolution& call, int i) {
    if (i < 0) return;
    const bool adjoint = call.pass == Pass::input_gradient;
    kernel = static_cast<int>(call.weight.size(i + 2));
    (adjoint ? up : down) = static_cast<int>(call.stride[i]);
    padding = static_cast<int>(adjoint ? kernel - 1 - call.padding[i] : call.padding[i]);
  }
};

template <class T>
struct Work {
  Images<T> from, to;
  T* weight;
  const T* bias;
  Axis tall, wide;
  int rows, channels;  // the first of `to`, over the batch

  __host__ __device__ int all_taps() const { return tall.kernel * wide.kernel; }
  /// Runs start this far to the left, so that their first taps meet an element.
  __host__ __device__ int shift() const { return wide.padding & (wide.up - 1); }
  /// Of a row.
  __host__ __device__ int runs() const { return (to.width + shift() - 1) / run_for(wide.down) + 1; }

  /// The row of `from` that tap i joins to that of `to`, or -1.
  __device__ int source(int sample, int row, int i) const {
    const int place = row * tall.down + i - tall.padding;
    const int h = place >> (tall.up - 1);
    return place >= 0 && h * tall.up == place && h < from.height ? sample * from.height + h : -1;
  }
};

// `laid` is [taps, channels].
template <class T>
__global__ void lay_out_weight(const __grid_constant__ Work<T> work, bool reversed, float* laid) {
  await_turn();
  const auto i = static_cast<int>(thread_index());
  const int k = i / work.channels;
  if (k < work.all_taps())
    laid[i] =
        work.weight[i % work.channels * work.all_taps() + (reversed ? work.all_taps() - 1 - k : k)];
}

template <class T, int Size, int Down, int Up>
__global__ void __launch_bounds__(block_threads, 2)
    slide(const __grid_constant__ Work<T> work, const float* laid) {
  using P = Pack<T, Size>;
  constexpr int run = run_for(Down);
  await_turn();
  const int packs = work.channels / Size;
  const auto thread = static_cast<unsigned>(thread_index());
  const auto pack = static_cast<int>(thread % packs);
  const auto item = static_cast<int>(thread / packs);
  const int row = item / work.runs();
  if (row >= work.rows) return;
  const int first = item % work.runs() * run - work.shift();
  P sums[run] = {};
  for (int c = 0; c < Size && work.bias != nullptr; ++c) {
    for (P& sum : sums) sum.at[c] = work.bias[pack * Size + c];
  }
  for (int i = 0; i < work.tall.kernel; ++i) {
    const int source = work.source(row / work.to.height, row % work.to.height, i);
    for (int k = 0; k < work.wide.kernel && source >= 0; k += taps) {
      const int count = work.wide.kernel - k;
      P x[((run - 1) * Down + taps - 1) / Up + 1];
      work.from.load(x, source, (first * Down + k - work.wide.padding) / Up, pack, packs,
                     ((run - 1) * Down + count - 1) / Up + 1);
#pragma unroll
      for (int j = 0; j < taps; ++j) {
        if (j >= count) break;
        const auto weight =
            Pack<float, Size>::load(laid, (i * work.wide.kernel + k + j) * packs + pack);
#pragma unroll
        for (int t = j % Up; t < run; t += Up) {
          for (int c = 0; c < Size; ++c)
            sums[t].at[c] += weight.at[c] * x[(t * Down + j) / Up].at[c];
        }
      }
    }
  }
  T* to = work.to.data + int64_t{row} * work.to.width * work.channels;
#pragma unroll
  for (int t = 0; t < run; ++t) {
    if (first + t >= 0 && first + t < work.to.width) sums[t].store(to, (first + t) * packs + pack);
  }
}

// `from` is x and `to` is dy. A block takes a strip of `across` packs, and 8 taps of one row of the
// kernel, for one group of the runs. `partial` is [groups, taps, channels].
template <class T, int Size, int Down>
__global__ void __launch_bounds__(block_threads, 2)
    correlate(const __grid_constant__ Work<T> work, int across, int groups, float* partial) {
  using P = Pack<T, Size>;
  using Sum = Pack<float, Size>;
  constexpr int run = run_for(Down);
  await_turn();
  const auto block = static_cast<int>(blockIdx.x);
  const int packs = work.channels / Size, strips = (packs - 1) / across + 1;
  const int slot = Block::rank() / across, slots = block_threads / across;
  const int pack = block % strips * across + Block::rank() % across;
  const int i = block / strips % work.tall.kernel;
  const int group = block / strips / work.tall.kernel % groups;
  const int k = block / strips / work.tall.kernel / groups * taps;
  const int count = min(taps, work.wide.kernel - k);
  Sum sums[taps] = {};
  for (int item = group * slots + slot; item < work.rows * work.runs() && pack < packs;
       item += groups * slots) {
    const int row = item / work.runs();
    const int source = work.source(row / work.to.height, row % work.to.height, i);
    if (source < 0) continue;
    const int first = item % work.runs() * run;
    P x[(run - 1) * Down + taps];
    P dy[run];
    work.from.load(x, source, first * Down + k - work.wide.padding, pack, packs,
                   (min(run, work.to.width - first) - 1) * Down + count);
    work.to.load(dy, row, first, pack, packs);
#pragma unroll
    for (int j = 0; j < taps; ++j) {
      if (j >= count) break;
#pragma unroll
      for (int t = 0; t < run; ++t) {
        for (int c = 0; c < Size; ++c) sums[j].at[c] += dy[t].at[c] * x[t * Down + j].at[c];
      }
    }
  }
  __shared__ Sum parts[taps][block_threads];
  for (int j = 0; j < taps; ++j) parts[j][Block::rank()] = sums[j];
  __syncthreads();
  if (slot >= count || pack >= packs) return;
  Sum total = {};
  for (int other = Block::rank() % across; other < block_threads; other += across) {
    for (int c = 0; c < Size; ++c) total.at[c] += parts[slot][other].at[c];
  }
  total.store(partial, (group * work.all_taps() + i * work.wide.kernel + k + slot) * packs + pack);
}

template <class T>
__global__ void join_groups(const __grid_constant__ Work<T> work, int groups,
                            const float* partial) {
  await_turn();
  const int count = work.all_taps() * work.channels;
  const auto i = static_cast<int>(thread_index());
  if (i >= count) return;
  float total = 0;
#pragma unroll 16
  for (int group = 0; group < groups; ++group) total += partial[group * count + i];
  work.weight[i % work.channels * work.all_taps() + i / work.channels] = T(total);
}

constexpr int64_t most_groups = 128;

// Enough for about 1,024 blocks, if each warp then has four runs.
int groups_of(const call::Convolution& call) {
  const int64_t channels = call.weight.size(0);
  const int64_t width = call.weight.size(-1);
  const int64_t blocks = ceil_div(channels, int64_t{widest_pack} * warp_size) *
                         (call.weight.numel() / channels / width) * ceil_div(width, taps);
  const int64_t runs =
      call.y.shape().part(0, call.y.rank() - 2).product() * ceil_div(call.y.size(-2), run_for(1));
  return static_cast<int>(std::min(
      {most_groups, ceil_div(1024, blocks), ceil_div(runs, int64_t{4} * Warp::per_block)}));
}

template <class T, int Size>
void convolve_as(const call::Convolution& call) {
  const Context& gpu = context(call.x.device());
  const bool adjoint = call.pass == Pass::input_gradient;
  const Images<T> to(adjoint ? call.x : call.y);
  const Work<T> work{Images<T>(adjoint ? call.y : call.x),
                     to,
                     call.weight.data<T>(),
                     call.bias.data<T>(),
                     Axis(call, call.x.rank() - 4),
                     Axis(call, call.x.rank() - 3),
                     static_cast<int>(call.x.size(0)) * to.height,
                     static_cast<int>(call.x.size(-1))};
  const bool strided = call.stride.back() == 2;
  const int packs = work.channels / Size;
  auto* spare = call.workspace.data<float>();
  if (call.pass != Pass::weight_gradient) {
    launch_each(gpu, lay_out_weight<T>, call.weight.numel(), work, adjoint, spare);
    const auto kernel =
        strided ? (adjoint ? slide<T, Size, 1, 2> : slide<T, Size, 2, 1>) : slide<T, Size, 1, 1>;
    return launch_each(gpu, kernel, int64_t{work.rows} * work.runs() * packs, work, spare);
  }
  const int groups = groups_of(call);
  const int across = std::min<int>(warp_size, std::bit_ceil<unsigned>(packs));
  launch(gpu, strided ? correlate<T, Size, 2> : correlate<T, Size, 1>,
         ceil_div(work.wide.kernel, taps) * work.tall.kernel * ceil_div(packs, across) * groups,
         block_threads, work, across, groups, spare);
  launch_each(gpu, join_groups<T>, call.weight.numel(), work, groups, spare);
}

template <class T>
void convolve_in_packs(const call::Convolution& call) {
  const auto starts =
      reinterpret_cast<uintptr_t>(call.x.data()) | reinterpret_cast<uintptr_t>(call.y.data());
  const bool is_aligned = (starts / sizeof(T) | call.x.size(-1)) % widest_pack == 0;
  (is_aligned ? convolve_as<T, widest_pack> : convolve_as<T, 1>)(call);
}

}  // namespace

// The kernels count threads, and elements within a row, in 32 bits.
bool suits_depthwise(const call::Convolution& call) {
  if (!call.is_depthwise() || std::max(call.stride[0], call.stride.back()) > 2) return false;
  const int64_t row =
      (call.x.size(-2) + 2 * call.padding.back() + int64_t{4} * taps) * call.x.size(-1);
  const int64_t rows =
      call.x.size(0) * (call.x.rank() == 4 ? call.x.size(1) + 2 * call.padding[0] : 1);
  return std::max({row, rows, most_groups * call.weight.numel()}) <= INT32_MAX / 2 &&
         rows * row / run_for(2) <= INT32_MAX / 2;
}

int64_t depthwise_workspace(const call::Convolution& call) {
  return (call.pass == Pass::weight_gradient ? groups_of(call) : 1) * call.weight.numel() *
         int64_t{sizeof(float)};
}

void convolve_depthwise(const call::Convolution& call) {
  if (call.x.dtype() == DType::float32) return convolve_in_packs<float>(call);
  (call.x.dtype() == DType::bfloat16 ? convolve_in_packs<BFloat16>
                                     : convolve_in_packs<Float16>)(call);
}

}  // namespace reel::cuda
