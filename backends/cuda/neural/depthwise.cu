// Depthwise 1-D convolution, bound by the instructions that load. A warp takes 32 channels, and a
// thread multiplies 16 frames by 8 taps at a time, so that it uses each value that it loads often.
#include <reel/backends/cuda/neural/depthwise.hpp>
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

using Pass = call::Convolution::Pass;

constexpr int run = 16, taps = 8;
constexpr int warps = block_threads / warp_size;

template <class T>
struct Sequences {
  T* data;
  int frames;

  explicit Sequences(const Array& x) : data(x.data<T>()), frames(static_cast<int>(x.size(1))) {}

  /// Zeros outside the sequence. No load depends on a branch, so all are in flight at once.
  template <int Count>
  __device__ void load(float (&values)[Count], int sample, int first, int channel,
                       int channels) const {
    const T* from = data + int64_t{sample} * frames * channels + channel;
    T raw[Count];
    if (first >= 0 && first + Count <= frames) {
#pragma unroll
      for (int i = 0; i < Count; ++i) raw[i] = from[int{(first + i) * channels}];
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = raw[i];
      return;
    }
#pragma unroll
    for (int i = 0; i < Count; ++i)
      raw[i] = from[int{min(max(first + i, 0), frames - 1) * channels}];
#pragma unroll
    for (int i = 0; i < Count; ++i)
      values[i] = first + i >= 0 && first + i < frames ? static_cast<float>(raw[i]) : 0;
  }
};

template <class T>
struct Work {
  Sequences<T> from, to;
  T* weight;
  const T* bias;
  int batch, channels, kernel, padding;
  bool reversed;

  __host__ __device__ int strips() const { return (channels + warp_size - 1) / warp_size; }
  __host__ __device__ int runs() const { return (to.frames + run - 1) / run; }  // of one sample
  __device__ int first_channel() const { return blockIdx.x % strips() * warp_size; }
};

// to[t] = bias + the sum over k of weight[k] * from[t + k - padding]. The input's gradient is the
// same with the kernel reversed.
template <class T>
__global__ void slide(const __grid_constant__ Work<T> work) {
  await_turn();
  __shared__ float weights[warp_size][warp_size + 1];  // [channel, tap]
  const int item = blockIdx.x / work.strips() * warps + Warp::slot();
  const int channel = work.first_channel() + Warp::rank();
  const bool live = item < work.batch * work.runs() && channel < work.channels;
  const int sample = item / work.runs();
  const int first = item % work.runs() * run;
  float sums[run];
  for (float& sum : sums)
    sum = live && work.bias != nullptr ? static_cast<float>(work.bias[channel]) : 0;
  for (int tile = 0; tile < work.kernel; tile += warp_size) {
    __syncthreads();
#pragma unroll 4
    for (int c = Warp::slot(); c < warp_size && work.first_channel() + c < work.channels;
         c += warps) {
      const int k = tile + Warp::rank();
      if (k < work.kernel)
        weights[c][Warp::rank()] = work.weight[(work.first_channel() + c) * work.kernel +
                                               (work.reversed ? work.kernel - 1 - k : k)];
    }
    __syncthreads();
    const auto count = min(warp_size, work.kernel - tile);
    for (int k = 0; k < count && live; k += taps) {
      float x[run + taps - 1];
      work.from.load(x, sample, first + tile + k - work.padding, channel, work.channels);
#pragma unroll
      for (int j = 0; j < taps; ++j) {
        if (k + j >= count) break;
        const float weight = weights[Warp::rank()][k + j];
        for (int i = 0; i < run; ++i) sums[i] += weight * x[i + j];
      }
    }
  }
#pragma unroll
  for (int i = 0; i < run; ++i) {
    if (live && first + i < work.to.frames)
      work.to.data[(int64_t{sample} * work.to.frames + first + i) * work.channels + channel] =
          T(sums[i]);
  }
}

// `from` is x and `to` is dy. `partial` is [groups, kernel, channels].
template <class T>
__global__ void correlate(const __grid_constant__ Work<T> work, int groups, float* partial) {
  await_turn();
  const int channel = work.first_channel() + Warp::rank();
  const int group = blockIdx.x / work.strips() % groups;
  const int k = blockIdx.x / work.strips() / groups * taps;
  float sums[taps] = {};
  for (int item = group * warps + Warp::slot();
       item < work.batch * work.runs() && channel < work.channels; item += groups * warps) {
    const int sample = item / work.runs();
    const int first = item % work.runs() * run;
    float x[run + taps - 1];
    float dy[run];
    work.from.load(x, sample, first + k - work.padding, channel, work.channels);
    work.to.load(dy, sample, first, channel, work.channels);
    const auto count = min(run, work.to.frames - first);
#pragma unroll
    for (int i = 0; i < run; ++i) {
      for (int j = 0; j < taps && i < count; ++j) sums[j] += dy[i] * x[i + j];
    }
  }
  static_assert(taps == warps);
  __shared__ float parts[warps][taps][warp_size];
  for (int j = 0; j < taps; ++j) parts[Warp::slot()][j][Warp::rank()] = sums[j];
  __syncthreads();
  float total = 0;
  for (int warp = 0; warp < warps; ++warp) total += parts[warp][Warp::slot()][Warp::rank()];
  if (channel < work.channels && k + Warp::slot() < work.kernel)
    partial[(group * work.kernel + k + Warp::slot()) * work.channels + channel] = total;
}

template <class T>
__global__ void join_groups(const __grid_constant__ Work<T> work, int groups,
                            const float* partial) {
  await_turn();
  const int count = work.kernel * work.channels;
  const auto i = static_cast<int>(thread_index());
  if (i >= count) return;
  float total = 0;
#pragma unroll 8
  for (int group = 0; group < groups; ++group) total += partial[group * count + i];
  work.weight[i % work.channels * work.kernel + i / work.channels] = T(total);
}

int groups_of(const call::Convolution& call) {
  return static_cast<int>(std::min<int64_t>(
      32, ceil_div(call.y.size(0) * ceil_div(call.y.size(1), run), int64_t{2} * warps)));
}

template <class T>
void convolve_as(const call::Convolution& call) {
  const Context& gpu = context(call.x.device());
  const bool adjoint = call.pass == Pass::input_gradient;
  const auto kernel = static_cast<int>(call.weight.size(2));
  const auto padding = static_cast<int>(call.padding[0]);
  const Work<T> work{Sequences<T>(adjoint ? call.y : call.x),
                     Sequences<T>(adjoint ? call.x : call.y),
                     call.weight.data<T>(),
                     call.bias.data<T>(),
                     static_cast<int>(call.x.size(0)),
                     static_cast<int>(call.x.size(2)),
                     kernel,
                     adjoint ? kernel - 1 - padding : padding,
                     adjoint};
  if (call.pass != Pass::weight_gradient)
    return launch(gpu, slide<T>, work.strips() * ceil_div(int64_t{work.batch} * work.runs(), warps),
                  block_threads, work);
  const int groups = groups_of(call);
  auto* partial = call.workspace.data<float>();
  launch(gpu, correlate<T>, work.strips() * groups * ceil_div(kernel, taps), block_threads, work,
         groups, partial);
  launch_each(gpu, join_groups<T>, call.weight.numel(), work, groups, partial);
}

}  // namespace

// The kernels count in 32 bits within a sample.
bool suits_depthwise(const call::Convolution& call) {
  const int64_t frames = call.x.size(1) + 2 * (call.padding[0] + run);
  return call.is_depthwise() && call.x.rank() == 3 && call.stride[0] == 1 &&
         std::max({frames, 32 * call.weight.size(2), call.x.size(0)}) * call.x.size(2) <=
             INT32_MAX &&
         call.x.size(0) * frames <= INT32_MAX;
}

int64_t depthwise_workspace(const call::Convolution& call) {
  return call.pass == Pass::weight_gradient
             ? groups_of(call) * call.weight.numel() * int64_t{sizeof(float)}
             : 0;
}

void convolve_depthwise(const call::Convolution& call) {
  if (call.x.dtype() == DType::float32) return convolve_as<float>(call);
  (call.x.dtype() == DType::bfloat16 ? convolve_as<BFloat16> : convolve_as<Float16>)(call);
}

}  // namespace reel::cuda
