// Average pooling and interpolation, bound by bytes. A thread takes a pack of channels at one
// position of the array that is written, in the adjoint too, so nothing needs an atomic.
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/cuda/runtime/packs.cuh>
#include <reel/backends/shared/resample.hpp>

namespace reel::cuda {
namespace {

struct Work {
  ResampledAxes axes;
  const void* from;
  void* to;
  unsigned threads, packs;  // the last in one position
};

__global__ void fill_tables(const __grid_constant__ ResampledAxes axes) {
  await_turn();
  const ResampledAxis& axis = axes.at[blockIdx.x % 3];
  const auto i = static_cast<int>(blockIdx.x / 3 * block_threads + threadIdx.x);
  if (i < axis.entries()) axis.fill(i);
}

template <class P>
__global__ void resample(const __grid_constant__ Work work) {
  await_turn();
  if (thread_index() >= work.threads) return;
  const auto& [depth, height, across] = work.axes.at;
  const auto item = static_cast<unsigned>(thread_index());
  unsigned sample = item / work.packs;
  int place[3];
  Span spans[3];
#pragma unroll
  for (int i = 2; i >= 0; --i) {
    place[i] = static_cast<int>(sample % work.axes.at[i].to());
    sample /= work.axes.at[i].to();
    spans[i] = work.axes.at[i].sources(place[i]);
  }
  P sum{};
  for (int d = spans[0].first; d < spans[0].end; ++d) {
    for (int h = spans[1].first; h < spans[1].end; ++h) {
      const float of_row = depth.weight(place[0], d) * height.weight(place[1], h);
      const unsigned row = ((sample * depth.from() + d) * height.from() + h) * across.from();
#pragma unroll 2
      for (int w = spans[2].first; w < spans[2].end; ++w) {
        const P x = P::load(work.from, (row + w) * work.packs + item % work.packs);
        const float weight = of_row * across.weight(place[2], w);
        for (int i = 0; i < P::size; ++i) sum.at[i] += weight * x.at[i];
      }
    }
  }
  sum.store(work.to, item);
}

void run(const call::Resample& call) {
  const Context& gpu = context(call.x.device());
  const ResampledAxes axes(call);
  const int entries = std::max({axes.at[0].entries(), axes.at[1].entries(), axes.at[2].entries()});
  launch(gpu, fill_tables, 3 * ceil_div(entries, block_threads), block_threads, axes);
  const Array& to = call.adjoint ? call.x : call.y;
  with_pack(to.size(4), {&call.x, &call.y}, [&](auto pack) {
    using P = decltype(pack);
    const Work work{axes, (call.adjoint ? call.y : call.x).data(), to.data(),
                    static_cast<unsigned>(to.numel() / P::size),
                    static_cast<unsigned>(to.size(4) / P::size)};
    launch_each(gpu, resample<P>, work.threads, work);
  });
}

// The kernel counts elements in 32 bits.
const char* declines(const call::Resample& call) {
  if (!is_narrow_float(call.x)) return "it is not a float of 32 bits or fewer";
  return unless(std::max(call.x.numel(), call.y.numel()) <= UINT32_MAX,
                "it has 2^32 elements or more");
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Resample>() = {run, declines, ResampledAxes::workspace_bytes};
});

}  // namespace reel::cuda
