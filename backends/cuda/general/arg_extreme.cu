// `argmax` and `argmin` in one pass, bound by bytes. A group of threads takes a chunk of a row, or
// a thread a chunk of a column. What each finds becomes a key, whose largest is the answer; a
// second kernel joins the keys of several chunks.
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/cuda/runtime/packs.cuh>
#include <reel/backends/shared/lane_types.hpp>

namespace reel::cuda {
namespace {

struct Work {
  const void* x = nullptr;
  int64_t* out = nullptr;
  uint64_t* keys = nullptr;  // [outer, chunks, inner]
  int64_t results, length, inner, chunk, chunks;
  float sign;

  // The chunks are short enough to fill the GPU. Those of a row are whole packs.
  explicit Work(const call::ArgExtreme& call)
      : results(call.x.size(0) * call.x.size(2)),
        length(call.x.size(1)),
        inner(call.x.size(2)),
        chunk(inner == 1 ? round_up(ceil_div(call.x.numel(), 2048), 8192)
                         : round_up(ceil_div(call.x.numel(), 1 << 18), 32)),
        chunks(ceil_div(length, chunk)),
        sign(call.largest ? 1 : -1) {}

  __device__ static int64_t position_in(uint64_t key) { return static_cast<uint32_t>(~key); }
  __device__ void write(int64_t i, uint64_t key) const {
    if (chunks == 1) {
      out[i] = position_in(key);
    } else {
      keys[i] = key;
    }
  }
};

// Of elements that are offered in order. It starts at a position that is in the chunk: if that is
// not -inf, its own thread's key is larger.
struct Best {
  unsigned position;
  float value = -INFINITY;

  __device__ void offer(float x, int64_t at) {
    const bool better = !(x <= value) && !isnan(value);
    value = better ? x : value;
    position = better ? static_cast<unsigned>(at) : position;
  }
  __device__ uint64_t key() const { return sort_key(value, false) << 32 | ~position; }
};

__device__ uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

template <class P, int Size>
__global__ void search_rows(const __grid_constant__ Work work) {
  using Team = Group<Size>;
  await_turn();
  const int64_t row = Team::index() / work.chunks;
  if (row >= work.results) return;
  const int64_t first = Team::index() % work.chunks * work.chunk;
  const auto packs = static_cast<int>(std::min(work.chunk, work.length - first) / P::size);
  const int64_t origin = (row * work.length + first) / P::size;
  Best best{static_cast<unsigned>(first)};
#pragma unroll 4
  for (int k = Team::rank(); k < packs; k += Size) {
    const P x = P::load(work.x, origin + k);
    for (int i = 0; i < P::size; ++i)
      best.offer(work.sign * x.at[i], first + int64_t{k} * P::size + i);
  }
  const uint64_t key = Team::reduce(best.key(), larger);
  if (Team::rank() == 0) work.write(Team::index(), key);
}

template <class P>
__global__ void search_columns(const __grid_constant__ Work work) {
  await_turn();
  if (thread_index() >= work.results * work.chunks) return;
  const int64_t part = thread_index() / work.inner;
  const int64_t first = part % work.chunks * work.chunk;
  const int64_t end = std::min(first + work.chunk, work.length);
  const int64_t origin =
      part / work.chunks * work.length * work.inner + thread_index() % work.inner;
  Best best{static_cast<unsigned>(first)};
#pragma unroll 8
  for (int64_t i = first; i < end; ++i)
    best.offer(work.sign * P::load(work.x, origin + i * work.inner).at[0], i);
  work.write(thread_index(), best.key());
}

__global__ void join_chunks(const __grid_constant__ Work work) {
  await_turn();
  const int64_t result = Warp::index();
  if (result >= work.results) return;
  const uint64_t* keys =
      work.keys + result / work.inner * work.chunks * work.inner + result % work.inner;
  uint64_t key = 0;
#pragma unroll 8
  for (int64_t i = Warp::rank(); i < work.chunks; i += warp_size)
    key = larger(key, keys[i * work.inner]);
  key = Warp::reduce(key, larger);
  if (Warp::rank() == 0) work.out[result] = Work::position_in(key);
}

void run(const call::ArgExtreme& call) {
  const Context& gpu = context(call.x.device());
  Work work(call);
  work.x = call.x.data();
  work.out = call.out.data<int64_t>();
  work.keys = call.workspace.data<uint64_t>();
  const int64_t parts = work.results * work.chunks;
  with_pack(work.length, {&call.x}, [&](auto pack) {
    using P = decltype(pack);
    const int64_t packs = work.length / P::size;
    if (work.inner > 1) return launch_each(gpu, search_columns<typename P::Single>, parts, work);
    if (packs <= 32) return launch_each(gpu, search_rows<P, 4>, parts * 4, work);
    if (packs <= 1024) return launch_each(gpu, search_rows<P, warp_size>, parts * warp_size, work);
    launch(gpu, search_rows<P, block_threads>, parts, block_threads, work);
  });
  if (work.chunks > 1) launch_each(gpu, join_chunks, work.results * warp_size, work);
}

const char* declines(const call::ArgExtreme& call) {
  if (!is_narrow_float(call.x)) return "it is not a float of 32 bits or fewer";
  return unless(call.x.size(1) <= INT32_MAX, "its axis has 2^31 elements or more");
}

int64_t workspace_bytes(const call::ArgExtreme& call) {
  const Work work(call);
  return work.chunks > 1 ? work.results * work.chunks * int64_t{sizeof(uint64_t)} : 0;
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::ArgExtreme>() = {run, declines, workspace_bytes};
});

}  // namespace reel::cuda
