// How a kernel walks strided arrays.
#pragma once

#include <reel/core/array.hpp>
#include <reel/core/detail/program.hpp>
#include <span>

namespace reel {

/// How a kernel walks several arrays of one shape together. Axes of size 1 are dropped, and
/// neighbours that are one run in every array are merged, so contiguous arrays have one axis.
/// It is plain data, for GPU kernels too. Axis 0 is the innermost.
struct REEL_API Layout {
  int64_t sizes[max_rank];
  int64_t strides[Program::max_operands][max_rank];  // in elements
  int rank = 0;
  int operands = 0;

  /// Pads to `least_rank` axes with axes of size 1.
  Layout(const Shape& shape, const Dims* const* operand_strides, int count, int least_rank = 1);

  /// Whether the operand is the same for every row.
  bool is_fixed(int operand) const {
    bool fixed = rank > 1;
    for (int axis = 1; axis < rank; ++axis) fixed = fixed && strides[operand][axis] == 0;
    return fixed;
  }

  /// The offset in one operand of the element at a row-major `position`, counted from axis `first`.
  REEL_SHARED int64_t offset(int operand, int64_t position, int first = 0) const {
    int64_t result = 0;
    for (int axis = first; axis + 1 < rank; ++axis) {
      result += position % sizes[axis] * strides[operand][axis];
      position /= sizes[axis];
    }
    return first < rank ? result + position * strides[operand][rank - 1] : 0;
  }

  /// The same for the first `Count` operands at once, with divisions in the type of `position`.
  template <int Count, class Position>
  REEL_SHARED void offsets(int64_t (&results)[Count], Position position, int first = 0) const {
    for (int64_t& result : results) result = 0;
    for (int axis = first; axis < rank; ++axis) {
      const auto size = static_cast<Position>(sizes[axis]);
      const Position rest = axis + 1 < rank ? position / size : 0;
      const auto place = static_cast<int64_t>(position - rest * size);
      for (int i = 0; i < Count; ++i) results[i] += place * strides[i][axis];
      position = rest;
    }
  }
};

/// Of a program's arrays: the inputs, then the outputs. `by_rows` keeps the last axis apart, and
/// then also the first `apart` axes from the others.
REEL_API Layout layout_of(std::span<const Array> inputs, std::span<const Array> outputs,
                          bool by_rows = false, int least_rank = 1, int apart = 0);

}  // namespace reel
