// Where a packed row's cell is, and its hidden values.
#pragma once

#include <reel/backends/cuda/codegen/narrow_math.hpp>
#include <reel/backends/cuda/losses/joiner_cells.hpp>
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/cuda/runtime/packs.cuh>
#include <reel/core/algorithms/philox.hpp>

namespace reel::cuda::joiner {

/// The frame is numbered over the batch.
struct Cell {
  int frame, u;
};

/// Where a cell's dropout is in the random numbers.
struct Draw {
  uint64_t number = 0;
  int64_t first_block = 0;
};

struct Work : JoinerArguments, Packing {
  const int64_t *labels, *input_lengths, *target_lengths;
  const uint64_t* state;
  int frames, positions, frames_in_draw;  // the positions are labels + 1
  int64_t chunk;

  Work(const call::Joiner& call, const JoinerArguments& j, const Packing& packing,
       int64_t which = 0)
      : JoinerArguments(j),
        Packing(packing),
        labels(call.batch.labels.data<int64_t>()),
        input_lengths(call.batch.input_lengths.data<int64_t>()),
        target_lengths(call.batch.target_lengths.data<int64_t>()),
        state(call.dropout > 0 ? call.state.data<uint64_t>() : nullptr),
        frames(static_cast<int>(call.encoded.size(0)) * time),
        positions(static_cast<int>(call.predicted.size(1))),
        frames_in_draw(static_cast<int>(call.frames_in_draw)),
        chunk(which) {}

  __device__ int count() const { return static_cast<int>(counts[chunk]); }
  __device__ int64_t start() const { return chunk * rows; }

  __device__ Cell cell_of(int row) const {
    int frame = 0;
    for (int step = 1 << (31 - __clz(frames)); step > 0; step /= 2) {
      if (frame + step < frames && starts[frame + step] <= start() + row) frame += step;
    }
    return {frame, static_cast<int>(first_label[frame] + start() + row - starts[frame])};
  }

  /// Among all cells, and among the predictor's rows.
  __device__ int64_t index(Cell c) const { return int64_t{c.frame} * positions + c.u; }
  __device__ int position(Cell c) const { return c.frame / time * positions + c.u; }

  __device__ Draw draw_of(Cell c) const {
    if (state == nullptr) return {};
    const int t = c.frame % time, each = frames_in_draw;
    const int64_t drawn = int64_t{c.frame / time} * min(each, time - t / each * each) + t % each;
    return {state[1] + t / each, (drawn * positions + c.u) * (width / 4)};
  }

  /// From the sums of the two inputs, which begin at `column`. A value without a slope is -0, and
  /// no other is.
  template <int Count>
  __device__ void activate(float (&x)[Count], Draw draw, int column) const {
    const float scale = 1 / kept;
    if (is_relu) {
      for (float& value : x) value = value <= 0 ? -0.F : value * scale;
    } else {
      for (float& value : x)
        value = fmaf(reciprocal(1 + power_of_2(value * (2 * log2_e))), -2 * scale, scale);
    }
    if (state == nullptr) return;
    // The last word whose `unit_float` is below that probability.
    const unsigned last_kept = static_cast<unsigned>(ceilf(kept * 0x1p24F)) * 256 - 1;
    for (int i = 0; i < Count / 4; ++i) {
      const PhiloxBlock block = philox(state[0], draw.number, draw.first_block + column / 4 + i);
      for (int k = 0; k < 4; ++k) {
        if (block.word[k] > last_kept) x[4 * i + k] = -0.F;
      }
    }
  }
};

}  // namespace reel::cuda::joiner
