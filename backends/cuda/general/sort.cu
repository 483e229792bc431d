// `sort`, by CUB's stable radix sorts. A row of up to 2048 elements is sorted by a block, in shared
// memory. Longer rows, and very many short ones, are sorted all at once, bound by bytes: the row's
// number goes above the element's key, or if that makes more than 64 bits, into a second sort.
#include <bit>
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <reel/backends/cuda/general/topk.hpp>
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/shared/lane_types.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

constexpr int thread_items = 8;

bool sorts_in_blocks(const call::Sort& call) {
  return call.x.size(1) <= int64_t{block_threads} * thread_items &&
         (call.x.size(1) >= 256 || call.x.size(0) <= 1024);
}

// Padding has the largest key, and being last it stays so.
template <class Key>
__global__ void sort_in_block(const void* x, DType type, bool descending, int64_t* order,
                              int length, int kept, int bits) {
  using Sort = cub::BlockRadixSort<Key, block_threads, thread_items, int, 5>;
  __shared__ typename Sort::TempStorage storage;
  await_turn();
  Key keys[thread_items];
  int places[thread_items];
  for (int k = 0; k < thread_items; ++k) {
    places[k] = Block::rank() * thread_items + k;
    keys[k] = places[k] >= length ? ~Key{0} : with_lane(type, [&](auto zero) {
      const auto* row = static_cast<const decltype(zero)*>(x) + Block::index() * length;
      return static_cast<Key>(sort_key(row[places[k]], descending));
    });
  }
  Sort(storage).SortBlockedToStriped(keys, places, 0, bits);
  for (int k = 0; k < thread_items; ++k) {
    const int i = k * block_threads + Block::rank();
    if (i < kept) order[Block::index() * kept + i] = places[k];
  }
}

// Sizes, and the workspace: two buffers of keys, two of flat positions, and CUB's own.
struct Work {
  explicit Work(const call::Sort& call)
      : count(call.x.numel()),
        length(call.x.size(1)),
        key_bits(call.bits > 0 ? call.bits : static_cast<int>(8 * size_of(call.x.dtype()))),
        row_bits(static_cast<int>(std::bit_width(static_cast<uint64_t>(call.x.size(0) - 1)))) {}

  int64_t buffer_words() const { return round_up(count, 32); }
  __host__ __device__ bool joined() const { return key_bits + row_bits <= 64; }

  int64_t count, length;
  int key_bits, row_bits;
};

using Buffers = cub::DoubleBuffer<uint64_t>;

template <class T>
__global__ void make_keys(Work work, const T* x, bool descending, uint64_t* keys,
                          uint64_t* places) {
  await_turn();
  const int64_t i = thread_index();
  if (i >= work.count) return;
  const auto row = static_cast<uint64_t>(i / work.length);
  keys[i] = (sort_key(x[i], descending) & UINT64_MAX >> (64 - work.key_bits)) |
            (work.joined() && row > 0 ? row << work.key_bits : 0);
  places[i] = i;
}

__global__ void make_row_keys(Work work, uint64_t* keys, const uint64_t* places) {
  await_turn();
  if (thread_index() < work.count) keys[thread_index()] = places[thread_index()] / work.length;
}

__global__ void write_order(Work work, const uint64_t* places, int64_t* order, int64_t kept) {
  await_turn();
  const int64_t first = thread_index() / kept * work.length;
  if (first >= work.count) return;
  order[thread_index()] = static_cast<int64_t>(places[first + thread_index() % kept]) - first;
}

// With null `storage` it only returns the bytes that it needs there.
size_t sort_pairs(const Context& gpu, void* storage, size_t bytes, Buffers& keys, Buffers& places,
                  int64_t count, int bits) {
  check(cub::DeviceRadixSort::SortPairs(storage, bytes, keys, places, count, 0, bits, gpu.stream),
        "sort");
  return bytes;
}

int64_t workspace_bytes(const call::Sort& call) {
  if (suits_topk(call)) return topk_workspace(call);
  if (sorts_in_blocks(call)) return 0;
  const Work work(call);
  Buffers none;
  const size_t own = sort_pairs(context(call.x.device()), nullptr, 0, none, none, work.count, 64);
  return 4 * work.buffer_words() * 8 + static_cast<int64_t>(own);
}

void sort(const call::Sort& call) {
  if (suits_topk(call)) return select_topk(call);
  const Context& gpu = context(call.x.device());
  const Work work(call);
  if (sorts_in_blocks(call)) {
    return launch(gpu, work.key_bits <= 32 ? sort_in_block<uint32_t> : sort_in_block<uint64_t>,
                  call.x.size(0), block_threads, call.x.data(), call.x.dtype(), call.descending,
                  call.order.data<int64_t>(), static_cast<int>(work.length),
                  static_cast<int>(call.order.size(1)), work.key_bits);
  }
  const auto buffer = [&](int i) {
    return call.workspace.data<uint64_t>() + i * work.buffer_words();
  };
  Buffers keys(buffer(0), buffer(1));
  Buffers places(buffer(2), buffer(3));
  const auto sort_bits = [&](int bits) {
    const int64_t bytes = call.workspace.bytes() - 4 * work.buffer_words() * 8;
    sort_pairs(gpu, buffer(4), bytes, keys, places, work.count, bits);
  };
  with_lane(call.x.dtype(), [&](auto zero) {
    using T = decltype(zero);
    launch_each(gpu, make_keys<T>, work.count, work, call.x.data<T>(), call.descending,
                keys.Current(), places.Current());
  });
  sort_bits(work.key_bits + (work.joined() ? work.row_bits : 0));
  if (!work.joined()) {
    launch_each(gpu, make_row_keys, work.count, work, keys.Current(), places.Current());
    sort_bits(work.row_bits);
  }
  launch_each(gpu, write_order, call.order.numel(), work, places.Current(),
              call.order.data<int64_t>(), call.order.size(1));
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Sort>() = {sort, nullptr, workspace_bytes};
});

}  // namespace reel::cuda
