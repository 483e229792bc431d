// `reduce`, bound by bytes. Several threads share each result: each combines every so-many-th
// element, and a tree in shared memory joins them. Neighbouring threads take neighbouring elements:
// along the row if `inner` is 1, and otherwise across the columns.
#include <reel/backends/cuda/kernel.cuh>
#include <reel/backends/cuda/lanes.cuh>

namespace reel::cuda {
namespace {

constexpr int threads = 512;

struct Work {
  const void* x;
  void* out;
  int64_t strides[3];
  int64_t length, inner, chunk, chunks, results;
  int sharers;  // threads for each result: a power of two
  Scalar op;
  DType type;
};

template <class T>
__device__ T combine(Scalar op, T a, T b) {
  if (op == Scalar::add) return scalar::add(a, b);
  return op == Scalar::maximum ? scalar::maximum(a, b) : scalar::minimum(a, b);
}

template <class T>
__global__ void reduce(Work work) {
  await_turn();
  const int thread = static_cast<int>(threadIdx.x);
  const int per_block = threads / work.sharers;
  const bool along = work.inner == 1;
  const int rank = along ? thread % work.sharers : thread / per_block;
  const int64_t result =
      int64_t{blockIdx.x} * per_block + (along ? thread / work.sharers : thread % per_block);

  T value = 0;
  if (result < work.results) {
    const int64_t part = result / work.inner;
    const int64_t first = part % work.chunks * work.chunk;
    const auto count = static_cast<int>(std::min(work.chunk, work.length - first));
    const int64_t origin = part / work.chunks * work.strides[0] + first * work.strides[1] +
                           result % work.inner * work.strides[2];
    if (work.op != Scalar::add) value = load_lane<T>(work.x, origin, work.type);
#pragma unroll 4
    for (int i = rank; i < count; i += work.sharers) {
      value =
          combine(work.op, value, load_lane<T>(work.x, origin + i * work.strides[1], work.type));
    }
  }
  __shared__ T values[threads];
  for (int half = work.sharers / 2; half > 0; half /= 2) {
    if (rank >= half && rank < 2 * half) values[thread] = value;
    __syncthreads();
    if (rank < half)
      value = combine(work.op, value, values[thread + half * (along ? 1 : per_block)]);
  }
  if (rank == 0 && result < work.results) static_cast<T*>(work.out)[result] = value;
}

void run_reduce(const call::Reduce& call) {
  const Array& x = call.x;
  Work work{x.data(),         call.out.data(),  {x.stride(0), x.stride(1), x.stride(2)},
            x.size(1),        x.size(2),        call.chunk,
            call.out.size(1), call.out.numel(), 1,
            call.op,          x.dtype()};
  const int most_sharers = work.inner == 1 ? threads : threads / 16;
  while (work.sharers < most_sharers && int64_t{4} * work.sharers < work.length) work.sharers *= 2;
  with_lane(call.out.dtype(), [&](auto zero) {
    launch(context(x.device()), reduce<decltype(zero)>,
           ceil_div(work.results, threads / work.sharers), threads, work);
  });
}

}  // namespace

void install_reduce(Table& table) { table.entry<call::Reduce>().run = run_reduce; }

}  // namespace reel::cuda
