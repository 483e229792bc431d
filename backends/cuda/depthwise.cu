// Depthwise 1-D convolution, bound by loads from the cache. A thread makes one element, and
// neighbouring threads take neighbouring channels.
#include <reel/backends/cuda/column_sums.cuh>

namespace reel::cuda {
namespace {

using Pass = call::Convolution::Pass;

// As `ColumnSums`' terms, its rows are y's and its columns are [kernel, channels].
struct Work {
  float *x, *weight, *y;
  const float* bias;
  int64_t x_frames, y_frames, channels, kernel, padding, rows, columns;

  explicit Work(const call::Convolution& call)
      : x(call.x.data<float>()),
        weight(call.weight.data<float>()),
        y(call.y.data<float>()),
        bias(call.bias.data<float>()),
        x_frames(call.x.size(1)),
        y_frames(call.y.size(1)),
        channels(call.x.size(2)),
        kernel(call.weight.size(2)),
        padding(call.padding[0]),
        rows(call.y.size(0) * y_frames),
        columns(kernel * channels) {}

  __device__ float term(int64_t row, int64_t column) const {
    const int64_t c = column % channels;
    const int64_t t = row % y_frames + column / channels - padding;
    if (t < 0 || t >= x_frames) return 0;
    return y[row * channels + c] * x[(row / y_frames * x_frames + t) * channels + c];
  }
  __device__ void store(int64_t column, float sum) const {
    weight[column % channels * kernel + column / channels] = sum;
  }
};

// y[t] = bias + the sum over k of weight[k] * x[t + k - padding], or with `Adjoint` its transpose.
template <bool Adjoint>
__global__ void slide(Work work, int64_t count) {
  await_turn();
  const int64_t i = thread_index();
  if (i >= count) return;
  const int64_t to_frames = Adjoint ? work.x_frames : work.y_frames;
  const int64_t from_frames = Adjoint ? work.y_frames : work.x_frames;
  const int64_t row = i / work.channels;
  const int64_t c = i % work.channels;
  const int64_t frame = row % to_frames;
  const float* from =
      (Adjoint ? work.y : work.x) + row / to_frames * from_frames * work.channels + c;
  float sum = work.bias != nullptr ? work.bias[c] : 0;
  for (int k = 0; k < work.kernel; ++k) {
    const int64_t t = Adjoint ? frame - k + work.padding : frame + k - work.padding;
    if (t >= 0 && t < from_frames)
      sum += work.weight[c * work.kernel + k] * from[t * work.channels];
  }
  (Adjoint ? work.x : work.y)[i] = sum;
}

}  // namespace

int64_t depthwise_workspace(const call::Convolution& call) {
  return call.pass == Pass::weight_gradient ? ColumnSums<Work>::workspace_bytes(Work(call)) : 0;
}

void convolve_depthwise(const call::Convolution& call) {
  const Context& gpu = context(call.x.device());
  const Work work(call);
  if (call.pass == Pass::output) {
    launch_each(gpu, slide<false>, call.y.numel(), work, call.y.numel());
  } else if (call.pass == Pass::input_gradient) {
    launch_each(gpu, slide<true>, call.x.numel(), work, call.x.numel());
  } else {
    ColumnSums<Work>::run(gpu, work, call.workspace);
  }
}

}  // namespace reel::cuda
