// `gather` and `scatter`, bound by the latency of scattered accesses. A gather has a thread for
// each element. A scatter keeps the order of its terms without atomics: along a short axis a thread
// takes a whole line, and along a long one the index is sorted, and a thread takes one target's
// terms.
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/shared/lane_types.hpp>
#include <reel/backends/shared/support.hpp>

namespace reel::cuda {
namespace {

struct Work {
  Layout layout;
  const int64_t* index;
  void *beside, *indexed;         // see `indexed_layout`
  int64_t threads, size, stride;  // the last two of the indexed axis
  const char* who;
  FaultSink faults;

  template <int Count>
  __device__ void offsets(int64_t (&at)[Count], int64_t position) const {
    if (threads <= UINT32_MAX) return layout.offsets(at, static_cast<uint32_t>(position));
    layout.offsets(at, position);
  }

  __device__ bool in_range(int64_t at) const {
    if (at < 0 || at >= size) report(faults, Fault::of_index(who, at, size));
    return at >= 0 && at < size;
  }
};

// The scattered axis.
struct Line {
  Scalar op;
  int64_t length, index_step, source_step;
};

template <class Word>
__global__ void gather(const __grid_constant__ Work work) {
  await_turn();
  if (thread_index() >= work.threads) return;
  int64_t at[3];
  work.offsets(at, thread_index());
  const int64_t index = work.index[at[0]];
  const Word* x = static_cast<const Word*>(work.indexed) + at[2];
  static_cast<Word*>(work.beside)[at[1]] = work.in_range(index) ? x[index * work.stride] : 0;
}

template <class T>
__global__ void scatter_lines(const __grid_constant__ Work work, Line line) {
  await_turn();
  if (thread_index() >= work.threads) return;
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

// Operand 3 is the order, and operand 4 counts along the axis. A thread whose place in the order
// begins a run of equal indices takes the run, and loads several of its terms at a time.
template <class T>
__global__ void scatter_runs(const __grid_constant__ Work work, Line line, const int64_t* order,
                             int64_t order_step) {
  constexpr int ahead = 4;
  await_turn();
  if (thread_index() >= work.threads) return;
  int64_t at[5];
  work.offsets(at, thread_index());
  const auto position = [&](int64_t place) { return order[at[3] + place * order_step]; };
  const auto index_at = [&](int64_t i) { return work.index[at[0] + i * line.index_step]; };
  const int64_t index = index_at(position(at[4]));
  if ((at[4] > 0 && index_at(position(at[4] - 1)) == index) || !work.in_range(index)) return;
  T& target = static_cast<T*>(work.indexed)[at[2] + index * work.stride];
  T total = target;
  bool open = true;
  for (int64_t place = at[4]; open; place += ahead) {
    T terms[ahead];
    bool same[ahead];
    for (int k = 0; k < ahead; ++k) {
      const int64_t i = position(std::min(place + k, line.length - 1));
      same[k] = index_at(i) == index && place + k < line.length;
      terms[k] = static_cast<const T*>(work.beside)[at[1] + i * line.source_step];
    }
    for (int k = 0; k < ahead; ++k) total = same[k] ? combine(line.op, total, terms[k]) : total;
    open = same[ahead - 1];
  }
  target = total;
}

Work work_for(const char* who, const Layout& layout, int64_t threads, const Array& index,
              const Array& beside, const Array& indexed, int axis) {
  return {layout,
          index.data<int64_t>(),
          beside.data(),
          indexed.data(),
          threads,
          indexed.size(axis),
          indexed.stride(axis),
          who,
          fault_sink(context(index.device()))};
}

void run_gather(const call::Gather& call) {
  const Layout layout = indexed_layout(call.out.shape(), call.index, call.out, call.x, call.axis);
  const Work work =
      work_for(call.who, layout, call.out.numel(), call.index, call.out, call.x, call.axis);
  const std::array kernels{gather<uint8_t>, gather<uint16_t>, gather<uint32_t>, gather<uint64_t>};
  launch_each(context(call.x.device()), kernels[__builtin_ctzll(size_of(call.x.dtype()))],
              work.threads, work);
}

Line line_of(const call::Scatter& call) {
  return {call.op, call.index.size(call.axis), call.index.stride(call.axis),
          call.source.stride(call.axis)};
}

void run_scatter(const call::Scatter& call) {
  const Shape others = call.index.shape().with(call.axis, 1);
  const Layout layout = indexed_layout(others, call.index, call.source, call.out, call.axis);
  const Work work =
      work_for(call.who, layout, others.product(), call.index, call.source, call.out, call.axis);
  with_element(call.out.dtype(), [&](auto zero) {
    launch_each(context(call.out.device()), scatter_lines<decltype(zero)>, work.threads, work,
                line_of(call));
  });
}

void run_sorted_scatter(const call::SortedScatter& sorted) {
  const call::Scatter& call = sorted.scatter;
  const auto pinned = [&](const Array& x) { return x.strides().with(call.axis, 0); };
  const Dims strides[] = {pinned(call.index), pinned(call.source), pinned(call.out),
                          pinned(sorted.order),
                          Dims::filled(call.out.rank(), 0).with(call.axis, 1)};
  const std::array operands{&strides[0], &strides[1], &strides[2], &strides[3], &strides[4]};
  const Work work = work_for(call.who, Layout(call.index.shape(), operands.data(), 5),
                             call.index.numel(), call.index, call.source, call.out, call.axis);
  with_element(call.out.dtype(), [&](auto zero) {
    launch_each(context(call.out.device()), scatter_runs<decltype(zero)>, work.threads, work,
                line_of(call), sorted.order.data<int64_t>(), sorted.order.stride(call.axis));
  });
}

// Sorting pays when the lines are long, and too few to fill the GPU.
const char* needs_few_long_lines(const call::SortedScatter& call) {
  const int64_t length = call.scatter.index.size(call.scatter.axis);
  return unless(length >= 128 && call.scatter.index.numel() / length < 1 << 16,
                "its lines are short or many");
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
  table.entry<call::SortedScatter>() = {run_sorted_scatter, needs_few_long_lines};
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
