// Packs a joiner's cells into rows, and unpacks what the matmuls made of them. Each kernel is bound
// by the bytes of the rows.
#include <reel/backends/cuda/losses/joiner_rows.cuh>
#include <reel/backends/cuda/neural/matmul_launch.hpp>

namespace reel::cuda {
namespace {

using namespace joiner;

// A warp finds a frame's cells: the live ones, or for the gradient from the first that has a share
// to the last. It leaves their number as the next frame's start.
__global__ void find_ranges(const __grid_constant__ Work work) {
  await_turn();
  const int64_t frame = Warp::index();
  if (frame >= work.frames) return;
  const int64_t n = frame / work.time;
  const auto live =
      static_cast<int>(frame % work.time < work.input_lengths[n] ? work.target_lengths[n] + 1 : 0);
  int first = 0, end = live;
  if (work.shares != nullptr) {
    first = live;
    end = 0;
    for (int u = Warp::rank(); u < live && work.upstream[n] != 0; u += warp_size) {
      const float* own = work.shares + (frame * work.positions + u) * work.arcs;
      if (own[0] + own[1] < call::Joiner::negligible_share) continue;
      first = min(first, u);
      end = u + 1;
    }
    first = Warp::reduce(first, [](int a, int b) { return min(a, b); });
    end = Warp::reduce(end, [](int a, int b) { return max(a, b); });
  }
  if (Warp::rank() > 0) return;
  work.first_label[frame] = first;
  work.starts[frame + 1] = max(end - first, 0);
}

// One block, in which each warp has a run of the frames. In float16, a unit of 1/256 of the largest
// upstream gradient keeps small probabilities, and leaves room for weights of up to 100.
constexpr int scan_threads = 1024;
__global__ void __launch_bounds__(scan_threads) number_cells(const __grid_constant__ Work work) {
  await_turn();
  __shared__ int64_t totals[scan_threads / warp_size];
  const int64_t each = (work.frames - 1) / scan_threads + 1;
  int64_t* own = work.starts + 1 + Warp::slot() * each * warp_size + Warp::rank();
  const int64_t* end = work.starts + 1 + work.frames;
  int64_t total = 0;
  for (int64_t i = 0; i < each; ++i) total += own + i * warp_size < end ? own[i * warp_size] : 0;
  totals[Warp::slot()] = Warp::sum(total);
  __syncthreads();
  total = Warp::sum(Warp::rank() < Warp::slot() ? totals[Warp::rank()] : 0);
  for (int i = 0; i < each; ++i, own += warp_size) {
    int64_t sum = own < end ? *own : 0;
    for (int gap = 1; gap < warp_size; gap *= 2) {
      const int64_t before = __shfl_up_sync(all_lanes, sum, gap);
      sum += Warp::rank() >= gap ? before : 0;
    }
    if (own < end) *own = total + sum;
    total += __shfl_sync(all_lanes, sum, warp_size - 1);
  }
  total = Warp::sum(totals[Warp::rank()]);
  for (int64_t i = threadIdx.x; i < work.chunks; i += scan_threads)
    work.counts[i] = std::clamp<int64_t>(total - i * work.rows, 0, work.rows);
  if (Warp::slot() > 0) return;
  float largest = 0x1p-100F;
  for (int n = Warp::rank(); n < work.frames / work.time && work.shares != nullptr; n += warp_size)
    largest = fmaxf(largest, isfinite(work.upstream[n]) ? fabsf(work.upstream[n]) : 0);
  *work.unit = Warp::max(largest) / 256;
  work.starts[0] = 0;
}

// A block takes 32 rows.
template <class T>
__global__ void activate(const __grid_constant__ Work work, const T* encoded, const T* predicted) {
  using Eight = Pack<T, 8>;
  await_turn();
  const auto first = static_cast<int>(blockIdx.x * warp_size);
  if (first / pair_rows * pair_rows >= work.count()) return;
  __shared__ Cell cells[warp_size];
  if (const int row = first + Warp::rank(); Warp::slot() == 0) {
    const Cell c = cells[Warp::rank()] = work.cell_of(min(row, work.count() - 1));
    work.cells[row] = {row < work.count() ? work.index(c) : -1, c.frame,
                       static_cast<int>(work.labels[work.position(c)])};
  }
  __syncthreads();
  const int row = first + Group<8>::slot();
  const Cell c = cells[Group<8>::slot()];
  const Draw draw = work.draw_of(c);
  const int64_t packs = work.width / 8, position = work.position(c);
  const bool live = row < work.count();
#pragma unroll 2
  for (int i = Group<8>::rank(); i < packs; i += 8) {
    Eight x{};
    if (live) {
      x = Eight::load(encoded, c.frame * packs + i);
      const Eight other = Eight::load(predicted, position * packs + i);
      for (int k = 0; k < 8; ++k) x.at[k] += other.at[k];
    }
    work.activate(x.at, draw, 8 * i);
    x.store(work.hidden, row * packs + i);
  }
}

__global__ void normalise(const __grid_constant__ Work work, double* all_arcs) {
  await_turn();
  const int64_t row = thread_index();
  if (row >= work.count()) return;
  // The logarithm of the sum of `count` terms, in two parts.
  const auto norm_of = [](int count, auto term) {
    float peak = -INFINITY, total = 0;
    for (int i = 0; i < count; ++i) peak = fmaxf(peak, term(i).peak);
    for (int i = 0; i < count; ++i) total += term(i).total * expf(term(i).peak - peak);
    return double{peak} + logf(total);
  };
  const double of_classes = norm_of((work.classes - 1) / MatmulArguments::tile_columns + 1,
                                    [&](int64_t i) { return work.partial[i * work.rows + row]; });
  const double of_durations = norm_of(work.arcs - 2, [&](int64_t i) {
    return PartialNorm{work.chosen[(2 + i) * work.rows + row], 1};
  });
  const int64_t cell = work.cells[row].cell;
  for (int64_t arc = 0; arc < work.arcs; ++arc)
    all_arcs[cell * work.arcs + arc] =
        work.chosen[arc * work.rows + row] - (arc < 2 ? of_classes : of_durations);
  work.norms[2 * cell] = static_cast<float>(of_classes);
  work.norms[2 * cell + 1] = static_cast<float>(of_durations);
}

// A warp adds 256 columns of the rows `row_of(i)` to `to`, where those are in the chunk.
template <class T, class RowOf>
__device__ void add_rows(const Work& work, float* to, int pack, int64_t first, int64_t end,
                         RowOf row_of) {
  using Eight = Pack<T, 8>;
  constexpr int together = 8;
  const int packs = work.width / 8, count = work.count();
  const auto* rows = static_cast<const typename Eight::Raw*>(work.hidden) + min(pack, packs - 1);
  float sums[8] = {};
  bool has_any = false;
  for (; first < end; first += warp_size) {
    const int64_t found =
        first + Warp::rank() < end ? row_of(first + Warp::rank()) - work.start() : -1;
    const int own = found >= 0 && found < count ? static_cast<int>(found) : -1;
    const unsigned wanted = __ballot_sync(all_lanes, own >= 0);
    has_any = has_any || wanted != 0;
    for (int done = __ffs(wanted) - 1; done >= 0 && done < warp_size - __clz(wanted);
         done += together) {
      typename Eight::Raw raw[together] = {};
#pragma unroll
      for (int i = 0; i < together; ++i) {
        const int row = __shfl_sync(all_lanes, own, done + i);
        if (row >= 0 && done + i < warp_size) raw[i] = rows[int64_t{row} * packs];
      }
#pragma unroll
      for (int i = 0; i < together; ++i) {
        const Eight x = Eight::of(raw[i]);
        for (int k = 0; k < 8; ++k) sums[k] += x.at[k];
      }
    }
  }
  for (int half = 0; half < 2 && has_any && pack < packs; ++half) {
    auto total = Pack<float, 4>::load(to, 2 * pack + half);
    for (int k = 0; k < 4; ++k) total.at[k] += sums[4 * half + k] * *work.unit;
    total.store(to, 2 * pack + half);
  }
}

// The warps deal out the chunk's positions, which take longer, and then its frames.
template <class T>
__global__ void spread(const __grid_constant__ Work work, float* d_encoded, float* d_predicted) {
  await_turn();
  if (work.count() == 0) return;
  const int64_t first = work.cells[0].frame, end = work.cells[work.count() - 1].frame + 1;
  const int64_t positions = ((end - 1) / work.time + 1 - first / work.time) * work.positions;
  const int strips = (work.width - 1) / 256 + 1;
  for (int64_t job = Warp::index(); job < (positions + end - first) * strips;
       job += int64_t{gridDim.x} * Warp::per_block) {
    const int64_t item = job / strips;
    const auto pack = static_cast<int>(job % strips * warp_size + Warp::rank());
    if (item >= positions) {
      const int64_t frame = first + item - positions;
      add_rows<T>(work, d_encoded + frame * work.width, pack, work.starts[frame],
                  work.starts[frame + 1], [](int64_t row) { return row; });
      continue;
    }
    const int64_t n = first / work.time + item / work.positions, u = item % work.positions;
    add_rows<T>(work, d_predicted + (n * work.positions + u) * work.width, pack,
                max(first, n * work.time), min(end, (n + 1) * work.time), [&](int64_t frame) {
                  const int64_t row = work.starts[frame] + u - work.first_label[frame];
                  return row >= work.starts[frame] && row < work.starts[frame + 1] ? row : -1;
                });
  }
}

__global__ void join(float* to, int64_t size, const float* unit, const float* parts, int64_t count,
                     int64_t stride) {
  await_turn();
  if (thread_index() >= size) return;
  float total = 0;
#pragma unroll 16
  for (int64_t i = 0; i < count; ++i) total += parts[i * stride + thread_index()];
  to[thread_index()] = total * *unit;
}

const Context& gpu_of(const call::Joiner& call) { return context(call.weight.device()); }

}  // namespace

void pack_cells(const call::Joiner& call, const JoinerArguments& j, const Packing& packing) {
  const Work work(call, j, packing);
  launch_each(gpu_of(call), find_ranges, int64_t{work.frames} * warp_size, work);
  launch(gpu_of(call), number_cells, 1, scan_threads, work);
}

void activate_cells(const call::Joiner& call, const JoinerArguments& j, const Packing& packing,
                    int64_t chunk) {
  const auto run = [&]<class T>(T /*type*/) {
    launch(gpu_of(call), activate<T>, j.rows / warp_size, block_threads,
           Work(call, j, packing, chunk), call.encoded.data<T>(), call.predicted.data<T>());
  };
  call.weight.dtype() == DType::float16 ? run(Float16()) : run(BFloat16());
}

void normalise_cells(const call::Joiner& call, const JoinerArguments& j, const Packing& packing,
                     int64_t chunk) {
  launch_each(gpu_of(call), normalise, j.rows, Work(call, j, packing, chunk),
              call.arcs.data<double>());
}

void spread_gradients(const call::Joiner& call, const JoinerArguments& j, const Packing& packing,
                      int64_t chunk) {
  launch(gpu_of(call), call.weight.dtype() == DType::float16 ? spread<Float16> : spread<BFloat16>,
         int64_t{8} * gpu_of(call).multiprocessors, block_threads, Work(call, j, packing, chunk),
         call.d_encoded.data<float>(), call.d_predicted.data<float>());
}

void join_parts(const Array& to, const JoinerArguments& j, const float* parts, int64_t count,
                int64_t stride) {
  launch_each(context(to.device()), join, to.numel(), to.data<float>(), to.numel(), j.unit, parts,
              count, stride);
}

}  // namespace reel::cuda
