// `gather` and `scatter`, bound by the latency of scattered accesses, or by bytes where one index
// serves a whole row. A gather has a thread for each element, or for each 16 bytes of such a row. A
// scatter keeps the order of its terms without atomics: a thread or a warp takes a whole line.
#include <reel/backends/cuda/general/indexing.cuh>
#include <reel/backends/shared/lane_types.hpp>
#include <reel/backends/shared/support.hpp>

namespace reel::cuda {
namespace {

template <class Word>
__global__ void gather(const __grid_constant__ IndexedWork work) {
  await_turn();
  if (thread_index() >= work.positions) return;
  int64_t at[3];
  work.offsets(at, thread_index());
  const int64_t index = work.index[at[0]];
  const Word* x = static_cast<const Word*>(work.indexed) + at[2];
  static_cast<Word*>(work.beside)[at[1]] = work.in_range(index) ? x[index * work.stride] : Word{};
}

template <class T>
__global__ void scatter_lines(const __grid_constant__ IndexedWork work, Line line) {
  await_turn();
  if (thread_index() >= work.positions) return;
  int64_t at[3];
  work.offsets(at, thread_index());
  const T* source = static_cast<const T*>(work.beside) + at[1];
  T* out = static_cast<T*>(work.indexed) + at[2];
  for (int64_t i = 0; i < line.length; ++i) {
    const int64_t index = work.index[at[0] + i * line.index_step];
    if (!work.in_range(index)) return;
    T& target = out[index * work.stride];
    target = combine(line.op, target, source[i * line.source_step]);
  }
}

// Of the lanes whose terms have one target, the first combines them all.
template <class T>
__global__ void scatter_by_warps(const __grid_constant__ IndexedWork work, Line line) {
  await_turn();
  if (Warp::index() >= work.positions) return;
  int64_t at[3];
  work.offsets(at, Warp::index());
  const auto term = [&](int64_t first) {
    const int64_t i = std::min(first + Warp::rank(), line.length - 1);
    return std::pair(work.index[at[0] + i * line.index_step],
                     static_cast<const T*>(work.beside)[at[1] + i * line.source_step]);
  };
  __shared__ T values[Warp::per_block][warp_size];
  auto [next_index, next_value] = term(0);
  for (int64_t first = 0; first < line.length; first += warp_size) {
    const int64_t index = next_index;
    values[Warp::slot()][Warp::rank()] = next_value;
    std::tie(next_index, next_value) = term(first + warp_size);
    const bool live = first + Warp::rank() < line.length && work.in_range(index);
    unsigned peers = __match_any_sync(all_lanes, live ? index : -1);
    Warp::sync();
    if (live && peers % (1U << Warp::rank()) == 0) {
      T& target = static_cast<T*>(work.indexed)[at[2] + index * work.stride];
      T total = target;
      for (; peers != 0; peers &= peers - 1)
        total = combine(line.op, total, values[Warp::slot()][__ffs(static_cast<int>(peers)) - 1]);
      target = total;
    }
    Warp::sync();
  }
}

void run_gather(const call::Gather& call) {
  const Layout layout = indexed_layout(call.out.shape(), call.index, call.out, call.x, call.axis);
  IndexedWork work(call.who, layout, call.out.numel(), call.index, call.out, call.x, call.axis);
  const std::array kernels{gather<uint8_t>, gather<uint16_t>, gather<uint32_t>, gather<uint64_t>};
  const int64_t bytes = size_of(call.x.dtype());
  const auto kernel =
      work.count_packs(16 / bytes) ? gather<uint4> : kernels[__builtin_ctzll(bytes)];
  launch_each(context(call.x.device()), kernel, work.positions, work);
}

void run_scatter(const call::Scatter& call) {
  const Shape others = call.index.shape().with(call.axis, 1);
  const Layout layout = indexed_layout(others, call.index, call.source, call.out, call.axis);
  const IndexedWork work(call.who, layout, others.product(), call.index, call.source, call.out,
                         call.axis);
  const bool by_warps = suits_warps(call);
  with_element(call.out.dtype(), [&]<class T>(T /*zero*/) {
    launch_each(context(call.out.device()), by_warps ? scatter_by_warps<T> : scatter_lines<T>,
                work.positions * (by_warps ? warp_size : 1), work, Line(call));
  });
}

// A warp for each chunk.
__global__ void compact(const Bit* mask, const int64_t* ends, int64_t* out, int64_t length,
                        int64_t chunk) {
  await_turn();
  const int64_t first = Warp::index() * chunk;
  if (first >= length) return;
  out += first > 0 ? ends[Warp::index() - 1] : 0;
  const int64_t stop = std::min(length, first + chunk);
  for (int64_t base = first; base < stop; base += warp_size) {
    const int64_t i = base + Warp::rank();
    const bool set = i < stop && mask[i] != 0;
    const unsigned votes = __ballot_sync(all_lanes, set);
    if (set) out[__popc(votes & ((1U << Warp::rank()) - 1))] = i;
    out += __popc(votes);
  }
}

__global__ void raise_fault(FaultSink faults, const int64_t* numbers, const char* who) {
  await_turn();
  report(faults, who != nullptr ? Fault::of_numbers(numbers, who)
                                : *reinterpret_cast<const Fault*>(numbers));
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Gather>().run = run_gather;
  table.entry<call::Scatter>().run = run_scatter;
  table.entry<call::Compact>().run = [](const call::Compact& call) {
    launch_each(context(call.mask.device()), compact, call.ends.numel() * warp_size,
                call.mask.data<Bit>(), call.ends.data<int64_t>(), call.out.data<int64_t>(),
                call.mask.numel(), call.chunk);
  };
  table.entry<call::RaiseFault>().run = [](const call::RaiseFault& call) {
    const Context& gpu = context(call.fault.device());
    launch(gpu, raise_fault, 1, 1, fault_sink(gpu), call.fault.data<int64_t>(), call.who);
  };
});

}  // namespace reel::cuda
