// Batch normalisation, bound by bytes: one pass sums each channel, and a second applies what
// follows from the sums. In both, a thread keeps its channels' factors in registers.
#include <reel/backends/cuda/channel_sums.cuh>
#include <reel/backends/shared/batch_norm.hpp>

namespace reel::cuda {
namespace {

using Norm = BatchNormChannels;

struct Work {
  Norm norm;
  ChannelGrid grid;
  const void *x, *dy;
  void* out;
};

template <class P, bool backward>
__global__ void sum_channels(const __grid_constant__ Work work, float* partial) {
  await_turn();
  P first{};
  P second{};
  if (const int64_t pack = work.grid.pack(); pack < work.grid.packs) {
    const P centre =
        backward ? channel_values<P>(work.norm.row(Norm::mean), pack) : P::load(work.x, pack);
    work.grid.for_rows([&](int64_t /*row*/, int64_t at) {
      const P x = P::load(work.x, at);
      const P dy = backward ? P::load(work.dy, at) : x;
      for (int i = 0; i < P::size; ++i) {
        const float d = x.at[i] - centre.at[i];
        const float term = backward ? dy.at[i] : d;
        first.at[i] += term;
        second.at[i] += term * d;
      }
    });
  }
  store_channel_sums(work.grid, first, second, partial);
}

template <class P>
struct Finish {
  Work work;

  __device__ void operator()(int64_t c, double first, double second) const {
    if (work.dy != nullptr) return work.norm.finish_backward(c, first, second);
    work.norm.finish_forward(c, P::load(work.x, c).at[0], first, second);
  }
};

template <class P, bool backward>
__global__ void apply(const __grid_constant__ Work work) {
  await_turn();
  const int64_t pack = work.grid.pack();
  if (pack >= work.grid.packs) return;
  const Norm& norm = work.norm;
  const P mean = channel_values<P>(norm.row(Norm::mean), pack);
  const P gain = channel_values<P>(norm.row(Norm::gain), pack);
  const P slope = backward ? channel_values<P>(norm.row(Norm::slope), pack) : gain;
  const P offset = channel_values<P>(backward ? norm.row(Norm::offset) : norm.bias, pack);
  const void* __restrict__ source = work.x;
  const void* __restrict__ upstream = work.dy;
  void* __restrict__ out = work.out;
  work.grid.for_rows([&](int64_t /*row*/, int64_t at) {
    P x = P::load(source, at);
    const P dy = backward ? P::load(upstream, at) : x;
    for (int i = 0; i < P::size; ++i) {
      x.at[i] = (x.at[i] - mean.at[i]) * slope.at[i] + offset.at[i];
      if (backward) x.at[i] += dy.at[i] * gain.at[i];
    }
    x.store(out, at);
  });
}

void run(const call::BatchNorm& call) {
  const Context& gpu = context(call.x.device());
  const bool backward = call.dy.defined();
  auto* partial = call.workspace.data<float>();
  with_pack(call.x.size(1), {&call.x, &call.dy, &call.out}, [&](auto pack) {
    using P = decltype(pack);
    using Last = Finish<typename P::Single>;
    const Work work{Norm(call),
                    {call.x.size(0), call.x.size(1) / P::size},
                    call.x.data(),
                    call.dy.data(),
                    call.out.data()};
    launch(gpu, backward ? sum_channels<P, true> : sum_channels<P, false>, work.grid.blocks(),
           block_threads, work, partial);
    launch_each(gpu, join_channel_sums<Last>, work.norm.channels * warp_size, partial,
                work.grid.groups, work.norm.channels, Last{work});
    launch(gpu, backward ? apply<P, true> : apply<P, false>, work.grid.blocks(), block_threads,
           work);
  });
}

}  // namespace

void install_batch_norm(Table& table) {
  table.entry<call::BatchNorm>() = {run, has_narrow_input, [](const call::BatchNorm& call) {
                                      return channel_sums_bytes(call.x);
                                    }};
}

}  // namespace reel::cuda
