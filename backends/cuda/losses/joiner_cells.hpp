// The joiner's kernels but for its large matmuls.
#pragma once

#include <reel/backends/cuda/losses/joiner_arguments.hpp>
#include <reel/backends/cuda/runtime/context.hpp>
#include <reel/core/dispatch/calls/transducer.hpp>

namespace reel::cuda {

/// Where the cells that count are, when they are numbered in order and cut into chunks. Those of a
/// frame are consecutive.
struct Packing {
  int* first_label;  // [frames]
  int64_t* starts;   // [frames + 1]
  int64_t* counts;   // [chunks]
  int64_t chunks;
};

/// For the gradient, it also chooses the unit.
void pack_cells(const call::Joiner& call, const JoinerArguments& j, const Packing& packing);

/// Writes a chunk's `cells` and `hidden`, in whole pairs of tiles.
void activate_cells(const call::Joiner& call, const JoinerArguments& j, const Packing& packing,
                    int64_t chunk);

/// From a chunk's partial norms and chosen logits to its arcs and norms.
void normalise_cells(const call::Joiner& call, const JoinerArguments& j, const Packing& packing,
                     int64_t chunk);

/// Adds the gradients in a chunk's `hidden` to those of the encoder and the predictor.
void spread_gradients(const call::Joiner& call, const JoinerArguments& j, const Packing& packing,
                      int64_t chunk);

/// With so few outputs, the hidden values cost more to store than to compute twice. These two
/// stand for the matmuls and the three above, and `pitch` is 32 or 64.
inline constexpr int narrow_outputs = 64;

/// Writes a chunk's arcs and norms, or its `slopes`.
void score_narrow(const call::Joiner& call, const JoinerArguments& j, const Packing& packing,
                  int64_t chunk);

/// Takes a chunk's `slopes` back to the inputs. The weight's and the bias's sums have a part for
/// each sample.
void spread_narrow(const call::Joiner& call, const JoinerArguments& j, const Packing& packing,
                   int64_t chunk, float* weight_sums);

/// `to` is the sum of the `parts`, which lie `stride` apart, in units.
void join_parts(const Array& to, const JoinerArguments& j, const float* parts, int64_t count,
                int64_t stride);

}  // namespace reel::cuda
