// The first few positions of a sort, bound by instructions. A warp holds a chunk of a row in
// registers, each key with its position below it, and takes out the least, again and again. The
// winners of a long row's chunks are the row of the next round.
#include <reel/backends/cuda/general/topk.hpp>
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/shared/lane_types.hpp>

namespace reel::cuda {
namespace {

constexpr int64_t most_kept = 64, chunk = 1024;
constexpr uint64_t nothing = UINT64_MAX;

struct Round {
  const void* from;  // x in the first round, and then keys
  uint64_t* to;      // keys, and in the last round positions
  int64_t rows, length, kept;
  DType type;
  bool descending, is_first;

  __host__ __device__ int64_t chunks() const { return ceil_div(length, chunk); }
};

template <int Items>
__global__ void select_least(const __grid_constant__ Round round) {
  await_turn();
  const int64_t row = Warp::index() / round.chunks();
  if (row >= round.rows) return;
  const int64_t first = Warp::index() % round.chunks() * chunk + Warp::rank();
  uint64_t keys[Items];
  const auto load = [&](const auto* data, auto key_of) {
#pragma unroll
    for (int k = 0; k < Items; ++k) {
      const int64_t i = first + int64_t{k} * warp_size;
      const uint64_t key = key_of(data[row * round.length + std::min(i, round.length - 1)], i);
      keys[k] = i < round.length ? key : nothing;
    }
  };
  const auto of_element = [&](auto x, int64_t i) {
    return sort_key(x, round.descending) << 32 | i;
  };
  if (!round.is_first) {
    load(static_cast<const uint64_t*>(round.from), [](uint64_t key, int64_t) { return key; });
  } else if (round.type == DType::float32) {
    load(static_cast<const float*>(round.from), of_element);
  } else {
    load(static_cast<const int*>(round.from), of_element);
  }
  const auto lesser = [](uint64_t a, uint64_t b) { return a < b ? a : b; };
  for (int i = 0; i < round.kept; ++i) {
    uint64_t least = nothing;
    for (const uint64_t key : keys) least = lesser(least, key);
    least = Warp::reduce(least, lesser);
    for (uint64_t& key : keys) key = key == least ? nothing : key;
    if (Warp::rank() == 0)
      round.to[Warp::index() * round.kept + i] = round.chunks() == 1 ? least & UINT32_MAX : least;
  }
}

// The first round's winners. The workspace has two such lists, which the rounds write in turn.
int64_t list_size(const call::Sort& call) {
  const int64_t chunks = ceil_div(call.x.size(1), chunk);
  return chunks == 1 ? 0 : chunks * call.order.numel();
}

}  // namespace

bool suits_topk(const call::Sort& call) {
  return call.order.size(1) <= most_kept && size_of(call.x.dtype()) == 4 &&
         call.x.size(1) < UINT32_MAX;
}

int64_t topk_workspace(const call::Sort& call) {
  return 2 * list_size(call) * int64_t{sizeof(uint64_t)};
}

void select_topk(const call::Sort& call) {
  Round round{call.x.data(),      nullptr,        call.x.size(0),  call.x.size(1),
              call.order.size(1), call.x.dtype(), call.descending, true};
  for (int64_t turn = 0;; ++turn) {
    const bool is_last = round.chunks() == 1;
    round.to = is_last ? call.order.data<uint64_t>()
                       : call.workspace.data<uint64_t>() + turn % 2 * list_size(call);
    const auto kernel =
        round.length <= 64
            ? select_least<2>
            : (round.length <= 256 ? select_least<8> : select_least<chunk / warp_size>);
    launch_each(context(call.x.device()), kernel, round.rows * round.chunks() * warp_size, round);
    if (is_last) return;
    round.from = round.to;
    round.length = round.chunks() * round.kept;
    round.is_first = false;
  }
}

}  // namespace reel::cuda
