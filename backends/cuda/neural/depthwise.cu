// Depthwise convolution in 1 and 2 dimensions, bound by the instructions that load. A thread takes
// one channel, and multiplies 16 positions of a row by 8 taps at a time, so that it uses each value
// that it loads often. A 1-D convolution has a height of 1.
#include <reel/backends/cuda/neural/depthwise.hpp>
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

using Pass = call::Convolution::Pass;

constexpr int run = 16, taps = 8;
constexpr int warps = block_threads / warp_size;

template <class T>
struct Images {
  T* data;
  int height, width;

  explicit Images(const Array& x)
      : data(x.data<T>()),
        height(x.rank() == 4 ? static_cast<int>(x.size(1)) : 1),
        width(static_cast<int>(x.size(-2))) {}

  /// `row` counts over the batch. Zeros outside it. No load depends on a branch, so all are in
  /// flight at once.
  template <int Count>
  __device__ void load(float (&values)[Count], int row, int first, int channel,
                       int channels) const {
    const T* from = data + int64_t{row} * width * channels + channel;
    T raw[Count];
    if (first >= 0 && first + Count <= width) {
#pragma unroll
      for (int i = 0; i < Count; ++i) raw[i] = from[int{(first + i) * channels}];
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = raw[i];
      return;
    }
#pragma unroll
    for (int i = 0; i < Count; ++i)
      raw[i] = from[int{min(max(first + i, 0), width - 1) * channels}];
#pragma unroll
    for (int i = 0; i < Count; ++i)
      values[i] = first + i >= 0 && first + i < width ? static_cast<float>(raw[i]) : 0;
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
  __host__ __device__ int strips() const { return (channels + warp_size - 1) / warp_size; }
  /// Runs start this far to the left, so that their first taps meet an element.
  __host__ __device__ int shift() const { return wide.padding & (wide.up - 1); }
  __host__ __device__ int runs() const { return (to.width + shift() + run - 1) / run; }  // of a row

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

template <class T, int Down, int Up>
__global__ void slide(const __grid_constant__ Work<T> work, const float* laid) {
  await_turn();
  const auto thread = static_cast<unsigned>(thread_index());
  const auto channel = static_cast<int>(thread % work.channels);
  const auto item = static_cast<int>(thread / work.channels);
  const int row = item / work.runs();
  if (row >= work.rows) return;
  const int first = item % work.runs() * run - work.shift();
  float sums[run];
  for (float& sum : sums) sum = work.bias != nullptr ? static_cast<float>(work.bias[channel]) : 0;
  for (int i = 0; i < work.tall.kernel; ++i) {
    const int source = work.source(row / work.to.height, row % work.to.height, i);
    for (int k = 0; k < work.wide.kernel && source >= 0; k += taps) {
      float weights[taps];
#pragma unroll
      for (int j = 0; j < taps; ++j)
        weights[j] =
            laid[(i * work.wide.kernel + min(k + j, work.wide.kernel - 1)) * work.channels +
                 channel];
      float x[((run - 1) * Down + taps - 1) / Up + 1];
      work.from.load(x, source, (first * Down + k - work.wide.padding) / Up, channel,
                     work.channels);
#pragma unroll
      for (int j = 0; j < taps; ++j) {
        if (k + j >= work.wide.kernel) break;
#pragma unroll
        for (int t = j % Up; t < run; t += Up) sums[t] += weights[j] * x[(t * Down + j) / Up];
      }
    }
  }
  T* to = work.to.data + int64_t{row} * work.to.width * work.channels + channel;
#pragma unroll
  for (int t = 0; t < run; ++t) {
    if (first + t >= 0 && first + t < work.to.width)
      to[int{(first + t) * work.channels}] = T(sums[t]);
  }
}

// `from` is x and `to` is dy. A block takes 32 channels, and 8 taps of one row of the kernel, for
// one group of the runs. `partial` is [groups, taps, channels].
template <class T, int Down>
__global__ void correlate(const __grid_constant__ Work<T> work, int groups, float* partial) {
  await_turn();
  const auto block = static_cast<int>(blockIdx.x);
  const int channel = block % work.strips() * warp_size + Warp::rank();
  const int i = block / work.strips() % work.tall.kernel;
  const int group = block / work.strips() / work.tall.kernel % groups;
  const int k = block / work.strips() / work.tall.kernel / groups * taps;
  float sums[taps] = {};
  for (int item = group * warps + Warp::slot();
       item < work.rows * work.runs() && channel < work.channels; item += groups * warps) {
    const int row = item / work.runs();
    const int source = work.source(row / work.to.height, row % work.to.height, i);
    if (source < 0) continue;
    const int first = item % work.runs() * run;
    float x[(run - 1) * Down + taps];
    float dy[run];
    work.from.load(x, source, first * Down + k - work.wide.padding, channel, work.channels);
    work.to.load(dy, row, first, channel, work.channels);
    const auto count = min(run, work.to.width - first);
#pragma unroll
    for (int t = 0; t < run; ++t) {
      for (int j = 0; j < taps && t < count; ++j) sums[j] += dy[t] * x[t * Down + j];
    }
  }
  static_assert(taps == warps);
  __shared__ float parts[warps][taps][warp_size];
  for (int j = 0; j < taps; ++j) parts[Warp::slot()][j][Warp::rank()] = sums[j];
  __syncthreads();
  float total = 0;
  for (int warp = 0; warp < warps; ++warp) total += parts[warp][Warp::slot()][Warp::rank()];
  const int tap = i * work.wide.kernel + k + Warp::slot();
  if (channel < work.channels && k + Warp::slot() < work.wide.kernel)
    partial[(group * work.all_taps() + tap) * work.channels + channel] = total;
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

// Enough for about 1,024 blocks, if each warp then has two runs.
int groups_of(const call::Convolution& call) {
  const int64_t channels = call.weight.size(0);
  const int64_t width = call.weight.size(-1);
  const int64_t blocks = ceil_div(channels, warp_size) * (call.weight.numel() / channels / width) *
                         ceil_div(width, taps);
  const int64_t runs =
      call.y.shape().part(0, call.y.rank() - 2).product() * ceil_div(call.y.size(-2), run);
  return static_cast<int>(
      std::min({most_groups, ceil_div(1024, blocks), ceil_div(runs, int64_t{2} * warps)}));
}

template <class T>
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
  auto* spare = call.workspace.data<float>();
  if (call.pass != Pass::weight_gradient) {
    launch_each(gpu, lay_out_weight<T>, call.weight.numel(), work, adjoint, spare);
    const auto kernel = strided ? (adjoint ? slide<T, 1, 2> : slide<T, 2, 1>) : slide<T, 1, 1>;
    return launch_each(gpu, kernel, int64_t{work.rows} * work.runs() * work.channels, work, spare);
  }
  const int groups = groups_of(call);
  launch(gpu, strided ? correlate<T, 2> : correlate<T, 1>,
         ceil_div(work.wide.kernel, taps) * work.tall.kernel * work.strips() * groups,
         block_threads, work, groups, spare);
  launch_each(gpu, join_groups<T>, call.weight.numel(), work, groups, spare);
}

}  // namespace

// The kernels count threads, and elements within a row, in 32 bits.
bool suits_depthwise(const call::Convolution& call) {
  if (!call.is_depthwise() || std::max(call.stride[0], call.stride.back()) > 2) return false;
  const int64_t row =
      (call.x.size(-2) + 2 * call.padding.back() + int64_t{4} * run) * call.x.size(-1);
  const int64_t rows =
      call.x.size(0) * (call.x.rank() == 4 ? call.x.size(1) + 2 * call.padding[0] : 1);
  return std::max({row, rows, most_groups * call.weight.numel()}) <= INT32_MAX / 2 &&
         rows * row / run <= INT32_MAX / 2;
}

int64_t depthwise_workspace(const call::Convolution& call) {
  return (call.pass == Pass::weight_gradient ? groups_of(call) : 1) * call.weight.numel() *
         int64_t{sizeof(float)};
}

void convolve_depthwise(const call::Convolution& call) {
  if (call.x.dtype() == DType::float32) return convolve_as<float>(call);
  (call.x.dtype() == DType::bfloat16 ? convolve_as<BFloat16> : convolve_as<Float16>)(call);
}

}  // namespace reel::cuda
