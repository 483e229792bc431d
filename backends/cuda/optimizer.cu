// The optimizer's passes over all parameters, bound by bytes. One launch takes as many arrays as
// fit in its arguments, and a block takes one piece of one array.
#include <reel/backends/cuda/kernel.cuh>
#include <reel/backends/shared/adamw.hpp>
#include <reel/backends/shared/support.hpp>

namespace reel::cuda {
namespace {

constexpr int64_t piece_size = 2048;

template <class Item>
struct Bundle {
  static constexpr int capacity = 72;  // within the 4 KiB that any GPU takes as arguments

  Item items[capacity];
  int64_t sizes[capacity];
  int first_blocks[capacity + 1];
  int count;

  struct Piece {
    const Item& item;
    int64_t begin, end;
  };

  __device__ Piece piece() const {
    const int block = static_cast<int>(blockIdx.x);
    int i = 0;
    for (int step = 64; step > 0; step /= 2) {
      if (i + step < count && first_blocks[i + step] <= block) i += step;
    }
    const int64_t begin = (block - first_blocks[i]) * piece_size;
    return {items[i], begin, std::min(begin + piece_size, sizes[i])};
  }
};

// Calls `run(bundle, blocks)` for each bundle of `sources`. `describe` gives an item and its size.
template <class Item, class Source, class Describe, class Run>
void for_each_bundle(const std::vector<Source>& sources, Describe describe, Run run) {
  Bundle<Item> bundle{};
  for (const Source& source : sources) {
    const int i = bundle.count++;
    std::tie(bundle.items[i], bundle.sizes[i]) = describe(source);
    bundle.first_blocks[i + 1] =
        bundle.first_blocks[i] + static_cast<int>(ceil_div(bundle.sizes[i], piece_size));
    if (bundle.count == Bundle<Item>::capacity || &source == &sources.back()) {
      run(bundle, bundle.first_blocks[bundle.count]);
      bundle.count = 0;
    }
  }
}

__global__ void sum_piece_squares(const __grid_constant__ Bundle<const float*> bundle,
                                  double* sums) {
  await_turn();
  const auto piece = bundle.piece();
  double sum = 0;
  for (int64_t i = piece.begin + Block::rank(); i < piece.end; i += Block::size()) {
    sum += double{piece.item[i]} * piece.item[i];
  }
  sum = Block::sum(sum);
  if (Block::rank() == 0) sums[blockIdx.x] = sum;
}

__global__ void sum_pieces(const double* sums, int64_t count, double* out) {
  await_turn();
  double sum = 0;
  for (int64_t i = Block::rank(); i < count; i += Block::size()) sum += sums[i];
  sum = Block::sum(sum);
  if (Block::rank() == 0) *out = sum;
}

int64_t piece_sum_bytes(const call::SumSquares& call) {
  int64_t pieces = 0;
  for (const Array& array : call.arrays) pieces += ceil_div(array.numel(), piece_size);
  return pieces * int64_t{sizeof(double)};
}

void run_sum_squares(const call::SumSquares& call) {
  const Context& gpu = context(call.out.device());
  auto* sums = call.workspace.data<double>();
  int64_t done = 0;
  for_each_bundle<const float*>(
      call.arrays, [](const Array& array) { return std::pair(array.data<float>(), array.numel()); },
      [&](const Bundle<const float*>& bundle, int blocks) {
        launch(gpu, sum_piece_squares, blocks, block_threads, bundle, sums + done);
        done += blocks;
      });
  launch(gpu, sum_pieces, 1, block_threads, sums, done, call.out.data<double>());
}

struct Slot {
  float *weight, *gradient, *mean, *square;
  int column;
};

__global__ void adamw(const __grid_constant__ Bundle<Slot> bundle, AdamWSettings settings) {
  await_turn();
  const auto piece = bundle.piece();
  const Slot slot = piece.item;
  const AdamWRule rule(settings, slot.column);
  if (!rule.applies) return;
  for (int64_t i = piece.begin + Block::rank(); i < piece.end; i += Block::size()) {
    rule.update(slot.weight[i], slot.gradient[i], slot.mean[i], slot.square[i]);
  }
}

void run_adamw(const call::AdamW& call) {
  const Context& gpu = context(call.factors.device());
  const auto describe = [](const call::AdamW::Slot& slot) {
    return std::pair(Slot{slot.weight.data<float>(), slot.gradient.data<float>(),
                          slot.mean.data<float>(), slot.square.data<float>(), slot.column},
                     slot.weight.numel());
  };
  for_each_bundle<Slot>(call.slots, describe, [&](const Bundle<Slot>& bundle, int blocks) {
    launch(gpu, adamw, blocks, block_threads, bundle, AdamWSettings(call));
  });
}

}  // namespace

void install_optimizer(Table& table) {
  table.entry<call::SumSquares>() = {run_sum_squares, has_float32_arrays, piece_sum_bytes};
  table.entry<call::AdamW>() = {run_adamw, has_float32_weights};
}

}  // namespace reel::cuda
