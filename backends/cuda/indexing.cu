// `gather` and `scatter_add`, bound by the latency of scattered accesses. A gather has a thread for
// each element. A scatter has one for each line along the axis, so it adds in order without
// atomics.
#include <reel/backends/cuda/kernel.cuh>
#include <reel/backends/cuda/lanes.cuh>
#include <reel/backends/shared/support.hpp>
#include <utility>

namespace reel::cuda {
namespace {

struct Work {
  Layout layout;
  const int64_t* index;
  void *beside, *indexed;         // see `indexed_layout`
  int64_t threads, size, stride;  // the last two of the indexed axis
  FaultSink faults;
};

template <class Word>
__global__ void gather(const __grid_constant__ Work work) {
  await_turn();
  const int64_t i = thread_index();
  if (i >= work.threads) return;
  const int64_t at = work.index[work.layout.offset(0, i)];
  Word value = 0;
  if (at >= 0 && at < work.size) {
    value = static_cast<const Word*>(work.indexed)[work.layout.offset(2, i) + at * work.stride];
  } else {
    report(work.faults, {Fault::Kind::gather_index, at, work.size});
  }
  static_cast<Word*>(work.beside)[work.layout.offset(1, i)] = value;
}

template <class T>
__global__ void scatter_add(const __grid_constant__ Work work, int64_t length, int64_t index_step,
                            int64_t source_step) {
  await_turn();
  const int64_t line = thread_index();
  if (line >= work.threads) return;
  const int64_t* index = work.index + work.layout.offset(0, line);
  const T* source = static_cast<const T*>(work.beside) + work.layout.offset(1, line);
  T* out = static_cast<T*>(work.indexed) + work.layout.offset(2, line);
  for (int64_t i = 0; i < length; ++i) {
    const int64_t at = index[i * index_step];
    if (at < 0 || at >= work.size)
      return report(work.faults, {Fault::Kind::scatter_index, at, work.size});
    out[at * work.stride] = scalar::add(out[at * work.stride], source[i * source_step]);
  }
}

Work work_for(const Shape& shape, const Array& index, const Array& beside, const Array& indexed,
              int axis) {
  return {indexed_layout(shape, index, beside, indexed, axis),
          index.data<int64_t>(),
          beside.data(),
          indexed.data(),
          shape.product(),
          indexed.size(axis),
          indexed.stride(axis),
          context(index.device()).faults};
}

void run_gather(const call::Gather& call) {
  const Work work = work_for(call.out.shape(), call.index, call.out, call.x, call.axis);
  const std::array kernels{gather<uint8_t>, gather<uint16_t>, gather<uint32_t>, gather<uint64_t>};
  launch_each(context(call.x.device()), kernels[__builtin_ctzll(size_of(call.x.dtype()))],
              work.threads, work);
}

void run_scatter_add(const call::ScatterAdd& call) {
  Shape others = call.index.shape();
  const int64_t length = std::exchange(others[call.axis], 1);
  const Work work = work_for(others, call.index, call.source, call.out, call.axis);
  with_lane(call.out.dtype(), [&](auto zero) {
    launch_each(context(call.out.device()), scatter_add<decltype(zero)>, work.threads, work, length,
                call.index.stride(call.axis), call.source.stride(call.axis));
  });
}

__global__ void raise_fault(FaultSink faults, const Fault* fault) {
  await_turn();
  report(faults, *fault);
}

}  // namespace

void install_indexing(Table& table) {
  table.entry<call::Gather>().run = run_gather;
  table.entry<call::ScatterAdd>().run = run_scatter_add;
  table.entry<call::RaiseFault>().run = [](const call::RaiseFault& call) {
    const Context& gpu = context(call.fault.device());
    launch(gpu, raise_fault, 1, 1, gpu.faults, call.fault.data<Fault>());
  };
}

}  // namespace reel::cuda
