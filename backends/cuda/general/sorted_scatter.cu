// `scatter` along a long axis, bound by the latency of scattered loads. In the index's sorted
// order, each target's terms are a run, which one thread combines in order. It loads a short run
// itself. For a long one, a block loads many terms at a time into shared memory.
#include <reel/backends/cuda/general/indexing.cuh>
#include <reel/backends/shared/lane_types.hpp>

namespace reel::cuda {
namespace {

// A run is long if it holds two consecutive multiples of this.
constexpr int64_t mark = 32;
// Of a row, in a block that takes a long run.
constexpr int strip = 16;

// The layout has the other axes, and the order as operand 3. If one index serves a row, its
// elements are `columns`, and neighbouring threads take them.
struct Work : IndexedWork {
  Line line;
  const int64_t* order;
  int64_t order_step, columns;

  __host__ __device__ int64_t lines() const { return positions / columns; }
  __host__ __device__ int64_t marks() const { return (line.length - 1) / mark; }  // but the last
};

// One line's terms, by their places in the order.
class Sorted {
 public:
  __device__ Sorted(const Work& work, int64_t position) : work_(work) {
    work.offsets(at_, position);
  }

  __device__ int64_t term(int64_t place) const {
    return work_.order[at_[3] + std::min(place, work_.line.length - 1) * work_.order_step];
  }
  __device__ int64_t index_of(int64_t term) const {
    return work_.index[at_[0] + term * work_.line.index_step];
  }
  /// Whether that place exists, and has that index.
  __device__ bool has(int64_t place, int64_t index) const {
    return place >= 0 && place < work_.line.length && index_of(term(place)) == index;
  }
  template <class T>
  __device__ const T& source(int64_t term) const {
    return static_cast<const T*>(work_.beside)[at_[1] + term * work_.line.source_step];
  }
  template <class T>
  __device__ T& target(int64_t index) const {
    return static_cast<T*>(work_.indexed)[at_[2] + index * work_.stride];
  }

 private:
  const Work& work_;
  int64_t at_[4];
};

template <class Stored, int Count>
struct alignas(sizeof(Stored) * Count) Elements {
  Stored at[Count];
};

// A thread for each place and column. It takes the run that begins there, if that is short.
template <class Stored, class Lane, int Count>
__global__ void scatter_short_runs(const __grid_constant__ Work work) {
  using Some = Elements<Stored, Count>;
  constexpr int ahead = 4;
  await_turn();
  const int64_t row = thread_index() / work.columns;
  const int64_t line = row / work.line.length;
  const int64_t first = row - line * work.line.length;
  const int64_t position = thread_index() + (line - row) * work.columns;
  if (position >= work.positions) return;
  const Sorted sorted(work, position);
  const int64_t index = sorted.index_of(sorted.term(first));
  const bool continues = sorted.has(first - 1, index);
  const bool is_long = sorted.has(round_up(first, mark) + mark, index);
  if (continues || !work.in_range(index) || is_long) return;
  Some result = sorted.target<Some>(index);
  Lane totals[Count];
  for (int i = 0; i < Count; ++i) totals[i] = result.at[i];
  bool open = true;
  for (int64_t place = first; open; place += ahead) {
    int64_t terms[ahead];
    bool same[ahead];
    Some values[ahead];
    for (int k = 0; k < ahead; ++k) terms[k] = sorted.term(place + k);
    for (int k = 0; k < ahead; ++k)
      same[k] = (sorted.index_of(terms[k]) == index) & (place + k < work.line.length);
    for (int k = 0; k < ahead; ++k) values[k] = same[k] ? sorted.source<Some>(terms[k]) : Some{};
#pragma unroll
    for (int k = 0; k < ahead; ++k) {
      for (int i = 0; i < Count && same[k]; ++i)
        totals[i] = combine<Lane>(work.line.op, totals[i], values[k].at[i]);
    }
    open = same[ahead - 1];
  }
  for (int i = 0; i < Count; ++i) result.at[i] = static_cast<Stored>(totals[i]);
  sorted.target<Some>(index) = result;
}

// The block combines `columns` columns, from `position` on, of the run whose first mark is `place`.
template <class Stored, class Lane>
__device__ void take_long_run(const Work& work, int64_t position, int columns, int64_t place) {
  __shared__ int64_t terms[block_threads];
  __shared__ Lane values[block_threads][strip];
  const int column = Block::rank() % strip;
  const Sorted sorted(work, position + std::min(column, columns - 1));
  const int64_t index = sorted.index_of(sorted.term(place));
  if (!work.in_range(index)) return;
  place -=
      __syncthreads_count(Block::rank() < mark && sorted.has(place - 1 - Block::rank(), index));
  const bool combines = Block::rank() < columns;
  Lane total = combines ? static_cast<Lane>(sorted.target<Stored>(index)) : Lane();
  for (int count = block_threads; count == block_threads; place += block_threads) {
    terms[Block::rank()] = sorted.term(place + Block::rank());
    count = __syncthreads_count(sorted.has(place + Block::rank(), index));
    constexpr int rows = block_threads / strip;
    Stored loaded[strip];
#pragma unroll
    for (int k = 0; k < strip; ++k) {
      const int row = k * rows + Block::rank() / strip;
      loaded[k] = row < count && column < columns ? sorted.source<Stored>(terms[row]) : Stored();
    }
#pragma unroll
    for (int k = 0; k < strip; ++k) values[k * rows + Block::rank() / strip][column] = loaded[k];
    __syncthreads();
    const auto add_all = [&](Scalar op) {
#pragma unroll 8
      for (int row = 0; row < count; ++row) total = combine(op, total, values[row][column]);
    };
    if (combines) work.line.op == Scalar::add ? add_all(Scalar::add) : add_all(work.line.op);
  }
  if (combines) sorted.target<Stored>(index) = static_cast<Stored>(total);
}

// For each strip, `teams` blocks deal out the marks of all lines. Each warp looks at 32 of its
// block's at a time, for those that are the first of a long run.
template <class Stored, class Lane>
__global__ void scatter_long_runs(const __grid_constant__ Work work, int64_t teams) {
  await_turn();
  const int64_t column = Block::index() / teams * strip;
  const auto columns = static_cast<int>(std::min(work.columns - column, int64_t{strip}));
  const int64_t marks = work.marks();
  const int64_t count = work.lines() * marks;
  for (int64_t base = Block::index() % teams; base < count; base += teams * warp_size) {
    bool begins = false;
    if (const int64_t own = base + Warp::rank() * teams; own < count) {
      const Sorted sorted(work, own / marks * work.columns);
      const int64_t place = own % marks * mark;
      const int64_t index = sorted.index_of(sorted.term(place));
      begins = sorted.has(place + mark, index) && !sorted.has(place - mark, index);
    }
    for (unsigned found = __ballot_sync(all_lanes, begins); found != 0; found &= found - 1) {
      const int64_t item = base + (__ffs(static_cast<int>(found)) - 1) * teams;
      take_long_run<Stored, Lane>(work, item / marks * work.columns + column, columns,
                                  item % marks * mark);
    }
  }
}

template <class Stored, class Lane>
void scatter_as(const Context& gpu, Work work) {
  const int64_t strips = ceil_div(work.columns, strip);
  const int64_t teams = std::min(work.lines() * work.marks(), ceil_div(1024, strips));
  launch(gpu, scatter_long_runs<Stored, Lane>, strips * teams, block_threads, work, teams);
  auto kernel = scatter_short_runs<Stored, Lane, 1>;
  if constexpr (std::is_same_v<Lane, float>) {
    constexpr int pack = 16 / sizeof(Stored);
    if (work.columns > 1 && work.line.source_step % pack == 0 && work.count_packs(pack)) {
      work.columns /= pack;
      work.line.source_step /= pack;
      kernel = scatter_short_runs<Stored, Lane, pack>;
    }
  }
  launch_each(gpu, kernel, work.positions * work.line.length, work);
}

void run(const call::SortedScatter& sorted) {
  const call::Scatter& call = sorted.scatter;
  const Shape others = call.index.shape().with(call.axis, 1);
  const std::array strides{&call.index.strides(), &call.source.strides(), &call.out.strides(),
                           &sorted.order.strides()};
  const Layout layout(others, strides.data(), 4);
  const bool has_rows = layout.strides[0][0] == 0 && layout.strides[3][0] == 0 &&
                        std::abs(layout.strides[2][0]) < std::abs(call.out.stride(call.axis));
  const Work work{
      {call.who, layout, others.product(), call.index, call.source, call.out, call.axis},
      Line(call),
      sorted.order.data<int64_t>(),
      sorted.order.stride(call.axis),
      has_rows ? layout.sizes[0] : 1};
  const Context& gpu = context(call.out.device());
  const DType type = call.out.dtype();
  if (call.op != Scalar::load && is_floating(type) && size_of(type) == 2)
    return (type == DType::bfloat16 ? scatter_as<BFloat16, float>
                                    : scatter_as<Float16, float>)(gpu, work);
  with_element(type, [&](auto zero) { scatter_as<decltype(zero), decltype(zero)>(gpu, work); });
}

// Sorting pays when the lines are long, and too few to fill the GPU.
const char* needs_few_long_lines(const call::SortedScatter& call) {
  const int64_t length = call.scatter.index.size(call.scatter.axis);
  return unless(
      length >= 128 && call.scatter.index.numel() / length < 1 << 16 && !suits_warps(call.scatter),
      "its lines are short or many");
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::SortedScatter>() = {run, needs_few_long_lines};
});

}  // namespace reel::cuda
