// Layer normalisation, bound by bytes. A warp takes a row, whose later passes hit the cache.
#include <reel/backends/cuda/channel_sums.cuh>

namespace reel::cuda {
namespace {

struct Work {
  const void *x, *dy;
  void* out;
  const float *weight, *bias;
  float2* moments;
  int64_t rows, width;
  float eps;

  template <class P, class F>
  __device__ void for_packs(F f) const {
    const int64_t packs = width / P::size;
#pragma unroll 2
    for (int64_t pack = Warp::rank(); pack < packs; pack += warp_size)
      f(pack, Warp::index() * packs + pack);
  }
  __device__ float mean_of(float own) const { return Warp::sum(own) / static_cast<float>(width); }
};

template <class P>
__global__ void normalise(Work work) {
  await_turn();
  if (Warp::index() >= work.rows) return;
  float sum = 0;
  work.for_packs<P>([&](int64_t /*pack*/, int64_t at) {
    const P x = P::load(work.x, at);
    for (const float value : x.at) sum += value;
  });
  const float mean = work.mean_of(sum);
  float squares = 0;
  work.for_packs<P>([&](int64_t /*pack*/, int64_t at) {
    const P x = P::load(work.x, at);
    for (const float value : x.at) squares += (value - mean) * (value - mean);
  });
  const float scale = 1 / sqrtf(work.mean_of(squares) + work.eps);
  work.for_packs<P>([&](int64_t pack, int64_t at) {
    P x = P::load(work.x, at);
    const P weight = channel_values<P>(work.weight, pack);
    const P bias = channel_values<P>(work.bias, pack);
    for (int i = 0; i < P::size; ++i)
      x.at[i] = (x.at[i] - mean) * scale * weight.at[i] + bias.at[i];
    x.store(work.out, at);
  });
  if (Warp::rank() == 0) work.moments[Warp::index()] = {mean, scale};
}

// With u the normalised row and g = dy * weight: dx = scale * (g - mean(g) - u * mean(g * u)).
template <class P>
__global__ void input_gradient(Work work) {
  await_turn();
  if (Warp::index() >= work.rows) return;
  const float2 moments = work.moments[Warp::index()];
  const auto load = [&](int64_t pack, int64_t at, P& u, P& g) {
    u = P::load(work.x, at);
    g = P::load(work.dy, at);
    const P weight = channel_values<P>(work.weight, pack);
    for (int i = 0; i < P::size; ++i) {
      u.at[i] = (u.at[i] - moments.x) * moments.y;
      g.at[i] *= weight.at[i];
    }
  };
  float shift = 0;
  float slope = 0;
  P u;
  P g;
  work.for_packs<P>([&](int64_t pack, int64_t at) {
    load(pack, at, u, g);
    for (int i = 0; i < P::size; ++i) {
      shift += g.at[i];
      slope += g.at[i] * u.at[i];
    }
  });
  shift = work.mean_of(shift);
  slope = work.mean_of(slope);
  work.for_packs<P>([&](int64_t pack, int64_t at) {
    load(pack, at, u, g);
    for (int i = 0; i < P::size; ++i) g.at[i] = moments.y * (g.at[i] - shift - u.at[i] * slope);
    g.store(work.out, at);
  });
}

template <class P>
__global__ void sum_parameter_gradients(Work work, ChannelGrid grid, float* partial) {
  await_turn();
  P of_weight{};
  P of_bias{};
  if (grid.pack() < grid.packs) {
    grid.for_rows([&](int64_t row, int64_t at) {
      const float2 moments = work.moments[row];
      const P x = P::load(work.x, at);
      const P dy = P::load(work.dy, at);
      for (int i = 0; i < P::size; ++i) {
        of_weight.at[i] += dy.at[i] * (x.at[i] - moments.x) * moments.y;
        of_bias.at[i] += dy.at[i];
      }
    });
  }
  store_channel_sums(grid, of_weight, of_bias, partial);
}

struct StoreRows {
  float* out;
  int64_t width;

  __device__ void operator()(int64_t c, double first, double second) const {
    out[c] = static_cast<float>(first);
    out[width + c] = static_cast<float>(second);
  }
};

void run_normalise(const call::LayerNorm& call) {
  const Work work{call.x.data(),
                  nullptr,
                  call.y.data(),
                  call.weight.data<float>(),
                  call.bias.data<float>(),
                  call.moments.data<float2>(),
                  call.x.size(0),
                  call.x.size(1),
                  static_cast<float>(call.eps)};
  with_pack(work.width, {&call.x, &call.y}, [&](auto pack) {
    launch_each(context(call.x.device()), normalise<decltype(pack)>, work.rows * warp_size, work);
  });
}

void run_gradient(const call::LayerNormGradient& call) {
  const Context& gpu = context(call.x.device());
  const Work work{call.x.data(),
                  call.dy.data(),
                  call.dx.data(),
                  call.weight.data<float>(),
                  nullptr,
                  call.moments.data<float2>(),
                  call.x.size(0),
                  call.x.size(1),
                  0};
  auto* partial = call.workspace.data<float>();
  with_pack(work.width, {&call.x, &call.dy, &call.dx}, [&](auto pack) {
    using P = decltype(pack);
    const ChannelGrid grid(work.rows, work.width / P::size);
    launch_each(gpu, input_gradient<P>, work.rows * warp_size, work);
    launch(gpu, sum_parameter_gradients<P>, grid.blocks(), block_threads, work, grid, partial);
    launch_each(gpu, join_channel_sums<StoreRows>, work.width * warp_size, partial, grid.groups,
                work.width, StoreRows{call.dparameters.data<float>(), work.width});
  });
}

}  // namespace

void install_layer_norm(Table& table) {
  table.entry<call::LayerNorm>() = {run_normalise, has_narrow_input};
  table.entry<call::LayerNormGradient>() = {
      run_gradient, has_narrow_input,
      [](const call::LayerNormGradient& call) { return channel_sums_bytes(call.x); }};
}

}  // namespace reel::cuda
