// The optimizer's passes over all parameters, bound by bytes. One launch takes as many arrays as
// fit in its arguments, and a block takes one piece of one array.
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/cuda/runtime/packs.cuh>
#include <reel/backends/shared/adamw.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

constexpr int usual_piece = 4096;
// A launch is slower with large arguments, so a small model has a small bundle. The large one keeps
// within the 32 KiB that a launch can take.
constexpr int few = 16, many = 512;

template <class Item, int Capacity>
struct Bundle {
  Item items[Capacity];
  int64_t sizes[Capacity];
  int first_blocks[Capacity + 1];
  int count, piece_size;

  struct Piece {
    const Item& item;
    int64_t begin, end;

    /// Calls `f(pack, index of the pack)` on this thread's share, four at a time if it can.
    template <class F>
    __device__ void for_each(bool aligned, F f) const {
      const int64_t middle = aligned ? end / 4 * 4 : begin;
#pragma unroll 4
      for (int64_t i = begin / 4 + Block::rank(); i < middle / 4; i += Block::size())
        f(Pack<float, 4>(), i);
      for (int64_t i = middle + Block::rank(); i < end; i += Block::size()) f(Pack<float, 1>(), i);
    }
  };

  __device__ Piece piece() const {
    const int block = static_cast<int>(blockIdx.x);
    int i = 0;
    for (int step = Capacity / 2; step > 0; step /= 2) {
      if (i + step < count && first_blocks[i + step] <= block) i += step;
    }
    const int64_t begin = int64_t{block - first_blocks[i]} * piece_size;
    return {items[i], begin, std::min(begin + piece_size, sizes[i])};
  }
};

// Calls `run(bundle, blocks)` for each bundle of `sources`. `describe` gives an item and its size.
template <class Item, int Capacity = few, class Source, class Describe, class Run>
void for_each_bundle(const std::vector<Source>& sources, int piece_size, Describe describe,
                     Run run) {
  if (Capacity == few && sources.size() > few)
    return for_each_bundle<Item, many>(sources, piece_size, describe, run);
  Bundle<Item, Capacity> bundle{.piece_size = piece_size};
  for (const Source& source : sources) {
    const int i = bundle.count++;
    std::tie(bundle.items[i], bundle.sizes[i]) = describe(source);
    bundle.first_blocks[i + 1] =
        bundle.first_blocks[i] + static_cast<int>(ceil_div(bundle.sizes[i], piece_size));
    if (bundle.count == Capacity || &source == &sources.back()) {
      run(bundle, bundle.first_blocks[bundle.count]);
      bundle.count = 0;
    }
  }
}

__device__ bool is_aligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % 16 == 0; }

template <class Arrays>
__global__ void sum_piece_squares(const __grid_constant__ Arrays bundle, double* sums) {
  await_turn();
  const auto piece = bundle.piece();
  const float* data = piece.item;
  double sum = 0;
  piece.for_each(is_aligned(data), [&](auto x, int64_t at) {
    x = x.load(data, at);
    for (const double value : x.at) sum += value * value;
  });
  sum = Block::sum(sum);
  if (Block::rank() == 0) sums[blockIdx.x] = sum;
}

__global__ void sum_pieces(const double* sums, int64_t count, double* out) {
  await_turn();
  double sum = 0;
#pragma unroll 16
  for (int64_t i = Block::rank(); i < count; i += Block::size()) sum += sums[i];
  sum = Block::sum(sum);
  if (Block::rank() == 0) *out = sum;
}

// A block ends with a sum over its threads, so it takes more where there are blocks to spare.
int piece_of(const call::SumSquares& call) {
  int64_t elements = 0;
  for (const Array& array : call.arrays) elements += array.numel();
  return elements < 1 << 26 ? usual_piece : 8 * usual_piece;
}

int64_t piece_sum_bytes(const call::SumSquares& call) {
  const int piece_size = piece_of(call);
  int64_t pieces = 0;
  for (const Array& array : call.arrays) pieces += ceil_div(array.numel(), piece_size);
  return pieces * int64_t{sizeof(double)};
}

void run_sum_squares(const call::SumSquares& call) {
  const Context& gpu = context(call.out.device());
  auto* sums = call.workspace.data<double>();
  int64_t done = 0;
  for_each_bundle<const float*>(
      call.arrays, piece_of(call),
      [](const Array& array) { return std::pair(array.data<float>(), array.numel()); },
      [&]<class Arrays>(const Arrays& bundle, int blocks) {
        launch(gpu, sum_piece_squares<Arrays>, blocks, block_threads, bundle, sums + done);
        done += blocks;
      });
  launch(gpu, sum_pieces, 1, block_threads, sums, done, call.out.data<double>());
}

struct Slot {
  float *weight, *gradient, *mean, *square;
  void* lowered;
  int column;
  DType lowered_type;
};

// Only a gradient can be a view that is not aligned.
template <class Slots>
__global__ void adamw(const __grid_constant__ Slots bundle, AdamWSettings settings) {
  await_turn();
  const auto piece = bundle.piece();
  const Slot slot = piece.item;
  const AdamWRule rule(settings, slot.column);
  if (!rule.applies) return;
  piece.for_each(is_aligned(slot.gradient), [&]<class P>(P weight, int64_t at) {
    weight = P::load(slot.weight, at);
    const P gradient = P::load(slot.gradient, at);
    P mean = P::load(slot.mean, at);
    P square = P::load(slot.square, at);
    for (int i = 0; i < P::size; ++i)
      rule.update(weight.at[i], gradient.at[i], mean.at[i], square.at[i]);
    weight.store(slot.weight, at);
    mean.store(slot.mean, at);
    square.store(slot.square, at);
    if (slot.lowered == nullptr) return;
    if (slot.lowered_type == DType::bfloat16)
      return bits_as<Pack<BFloat16, P::size>>(weight).store(slot.lowered, at);
    bits_as<Pack<Float16, P::size>>(weight).store(slot.lowered, at);
  });
}

void run_adamw(const call::AdamW& call) {
  const Context& gpu = context(call.factors.device());
  const auto describe = [](const call::AdamW::Slot& slot) {
    return std::pair(
        Slot{slot.weight.data<float>(), slot.gradient.data<float>(), slot.mean.data<float>(),
             slot.square.data<float>(), slot.lowered.data(), slot.column, slot.lowered.dtype()},
        slot.weight.numel());
  };
  for_each_bundle<Slot>(
      call.slots, usual_piece, describe, [&]<class Slots>(const Slots& bundle, int blocks) {
        launch(gpu, adamw<Slots>, blocks, block_threads, bundle, AdamWSettings(call));
      });
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::SumSquares>() = {run_sum_squares, needs_float32_arrays, piece_sum_bytes};
  table.entry<call::AdamW>() = {run_adamw, needs_float32_weights};
});

}  // namespace reel::cuda
