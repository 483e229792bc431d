// Layer normalisation, bound by bytes. A warp takes a row, whose later passes hit the cache.
#include <reel/backends/cuda/column_sums.cuh>
#include <reel/backends/shared/support.hpp>

namespace reel::cuda {
namespace {

__global__ void normalise(const float* x, const float* weight, const float* bias, float* y,
                          float2* moments, int64_t rows, int64_t width, float eps) {
  await_turn();
  const int64_t row = Warp::index();
  if (row >= rows) return;
  x += row * width;
  y += row * width;
  float sum = 0;
  for (int64_t i = Warp::rank(); i < width; i += warp_size) sum += x[i];
  const float mean = Warp::sum(sum) / static_cast<float>(width);
  float squares = 0;
  for (int64_t i = Warp::rank(); i < width; i += warp_size)
    squares += (x[i] - mean) * (x[i] - mean);
  const float scale = 1 / sqrtf(Warp::sum(squares) / static_cast<float>(width) + eps);
  for (int64_t i = Warp::rank(); i < width; i += warp_size)
    y[i] = (x[i] - mean) * scale * weight[i] + bias[i];
  if (Warp::rank() == 0) moments[row] = {mean, scale};
}

// Its columns are the weight's gradient and then the bias's.
struct Gradient {
  const float *x, *weight, *dy;
  const float2* moments;
  float *dx, *dparameters;
  int64_t rows, width, columns;

  explicit Gradient(const call::LayerNormGradient& call)
      : x(call.x.data<float>()),
        weight(call.weight.data<float>()),
        dy(call.dy.data<float>()),
        moments(call.moments.data<float2>()),
        dx(call.dx.data<float>()),
        dparameters(call.dparameters.data<float>()),
        rows(call.x.size(0)),
        width(call.x.size(1)),
        columns(2 * width) {}

  __device__ float normalised(int64_t row, int64_t i) const {
    return (x[row * width + i] - moments[row].x) * moments[row].y;
  }
  __device__ float term(int64_t row, int64_t column) const {
    if (column >= width) return dy[row * width + column - width];
    return dy[row * width + column] * normalised(row, column);
  }
  __device__ void store(int64_t column, float sum) const { dparameters[column] = sum; }
};

// With u the normalised row and g = dy * weight: dx = scale * (g - mean(g) - u * mean(g * u)).
__global__ void input_gradient(Gradient work) {
  await_turn();
  const int64_t row = Warp::index();
  if (row >= work.rows) return;
  const auto g = [&](int64_t i) { return work.dy[row * work.width + i] * work.weight[i]; };
  float shift = 0;
  float slope = 0;
  for (int64_t i = Warp::rank(); i < work.width; i += warp_size) {
    shift += g(i);
    slope += g(i) * work.normalised(row, i);
  }
  shift = Warp::sum(shift) / static_cast<float>(work.width);
  slope = Warp::sum(slope) / static_cast<float>(work.width);
  for (int64_t i = Warp::rank(); i < work.width; i += warp_size) {
    work.dx[row * work.width + i] =
        work.moments[row].y * (g(i) - shift - work.normalised(row, i) * slope);
  }
}

void run_normalise(const call::LayerNorm& call) {
  launch_each(context(call.x.device()), normalise, call.x.size(0) * warp_size, call.x.data<float>(),
              call.weight.data<float>(), call.bias.data<float>(), call.y.data<float>(),
              call.moments.data<float2>(), call.x.size(0), call.x.size(1),
              static_cast<float>(call.eps));
}

void run_gradient(const call::LayerNormGradient& call) {
  const Context& gpu = context(call.x.device());
  const Gradient work(call);
  launch_each(gpu, input_gradient, work.rows * warp_size, work);
  ColumnSums<Gradient>::run(gpu, work, call.workspace);
}

int64_t gradient_workspace(const call::LayerNormGradient& call) {
  return ColumnSums<Gradient>::workspace_bytes(Gradient(call));
}

}  // namespace

void install_layer_norm(Table& table) {
  table.entry<call::LayerNorm>() = {run_normalise, has_float32_input};
  table.entry<call::LayerNormGradient>() = {run_gradient, has_float32_input, gradient_workspace};
}

}  // namespace reel::cuda
