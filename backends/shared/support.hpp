// What both backends ask of a call.
#pragma once

#include <algorithm>
#include <array>
#include <reel/core/detail/scalar.hpp>
#include <reel/core/dispatch/layout.hpp>
#include <reel/core/dispatch/table.hpp>

namespace reel {

inline bool is_float32(const Array& x) { return x.dtype() == DType::float32; }

inline const char* unless_float32(const Array& x) {
  return unless(is_float32(x), "it is not float32");
}

template <class Call>
const char* needs_float32_input(const Call& call) {
  return unless_float32(call.x);
}

inline const char* needs_float32_arrays(const call::SumSquares& call) {
  return unless(std::ranges::all_of(call.arrays, is_float32), "a gradient is not float32");
}

inline const char* needs_float32_weights(const call::AdamW& call) {
  return unless(std::ranges::all_of(call.slots, is_float32, &call::AdamW::Slot::weight),
                "a weight is not float32");
}

/// The CTC kernels compute in float32, and leave float64 to the composed form.
template <class Call>
const char* needs_narrow_scores(const Call& call) {
  return unless(call.batch.scores.dtype() != DType::float64, "it is float64");
}

/// All that a library's plan for a convolution depends on.
inline std::vector<int64_t> convolution_key(const call::Convolution& call) {
  std::vector<int64_t> key{static_cast<int64_t>(call.pass), static_cast<int64_t>(call.x.dtype()),
                           call.groups, call.bias.defined() ? 1 : 0};
  for (const Dims* dims :
       {&call.x.shape(), &call.weight.shape(), &call.stride, &call.padding, &call.dilation}) {
    key.insert(key.end(), dims->begin(), dims->end());
  }
  return key;
}

/// Walks `shape` in the index (operand 0), in the array that goes with it (1), and at position 0 of
/// `axis` in the array that it points into (2).
inline Layout indexed_layout(const Shape& shape, const Array& index, const Array& beside,
                             const Array& indexed, int axis) {
  Dims pinned = indexed.strides();
  pinned[axis] = 0;
  const std::array<const Dims*, 3> strides{&index.strides(), &beside.strides(), &pinned};
  return {shape, strides.data(), 3};
}

}  // namespace reel
