// The general calls of the dispatch table, which every backend has for every type. No output is
// empty. For any call in this folder, the caller has checked the arguments and allocated the
// outputs, and all arrays are on one device. `list` names each field but the workspace.
#pragma once

#include <array>
#include <reel/core/detail/map_call.hpp>
#include <reel/core/kernel_arguments.hpp>
#include <vector>

namespace reel::call {

/// A `Map` that may also add up: each of `sums` gets the totals of a result over the axes that it
/// lacks. A backend may decline any program with `row_total` or `uniform` steps. With sums or
/// `row_total` the last axis has at least two elements. An output that repeats along it has one
/// value a row.
struct Fused {
  Program program;  // its results are the outputs, then the sums
  std::vector<Array> inputs, outputs;
  /// float32 [groups, the last axis], contiguous. A group is a position of the first so many axes,
  /// and has at least two rows unless it is the only one.
  std::vector<Array> sums;
  Array workspace;

  static Fused copying(const Array& from, const Array& to) {
    Fused copy{.inputs = {from}, .outputs = {to}};
    copy.program.steps[0] = {Scalar::load, from.dtype(), 0, 0, 0};
    copy.program.step_count = copy.program.input_count = copy.program.output_count = 1;
    return copy;
  }

  const Array& first() const { return outputs.empty() ? inputs[0] : outputs[0]; }
  const Shape& shape() const { return first().shape(); }
  int64_t groups() const { return sums.empty() ? 1 : sums[0].size(0); }
  /// Whether it matters where the last axis ends.
  bool has_rows() const { return !sums.empty() || program.has(Scalar::row_total); }
  /// Whether it matters in which order the elements are.
  bool counts_elements() const {
    return program.has(Scalar::position) || program.has(Scalar::uniform);
  }

  std::array<bool, Program::max_steps> per_row() const {
    return program.per_row([&](int k) { return inputs[k].strides().back() == 0; });
  }

  void list(auto& v) { v.program(program).read(inputs).write(outputs, sums); }
};

/// The first so many axes that have `groups` positions and leave an axis, or -1.
inline int group_axes(const Shape& shape, int64_t groups) {
  for (int count = 0; count < shape.size(); ++count) {
    if (shape.part(0, count).product() == groups) return count;
  }
  return -1;
}

/// Copies the bytes of one contiguous array to another.
struct Copy {
  Array from, to;

  void list(auto& v) { v.read(from).write(to); }
};

/// Combines each `chunk` consecutive elements along the middle axis with `op`: add, mul, maximum,
/// minimum or logaddexp. The order of a sum depends only on the length and on whether `inner` is 1.
/// With `position` it finds the first true of booleans, or else gives INT64_MAX.
struct Reduce {
  Scalar op;
  Array x;    // [outer, length, inner], any strides
  Array out;  // [outer, ceil(length / chunk), inner], contiguous: x's lane type, or for integers
              // and booleans perhaps int64
  int64_t chunk;

  void list(auto& v) { v.fixed(op, chunk).read(x).write(out); }
};

/// The running totals along the middle axis within each `chunk` consecutive elements, with `op` as
/// in `Reduce`. All are contiguous and of one lane type, and `out` may be `x`.
struct Scan {
  Scalar op;
  Array x, out;  // [outer, length, inner]
  Array totals;  // [outer, chunks, inner], up to the end of each chunk; optional for one chunk
  int64_t chunk;

  void list(auto& v) { v.fixed(op, chunk).read(x, totals).write(out); }
};

/// The positions that put each row in order. Equal elements keep theirs, and NaN is the largest.
struct Sort {
  Array x;      // [rows, length], contiguous, of a lane type
  Array order;  // int64 [rows, the first so many], contiguous
  bool descending;
  /// If not 0, x holds integers from 0 that have only so many bits. Any others may land anywhere.
  int bits = 0;
  Array workspace;

  void list(auto& v) { v.fixed(descending, bits).read(x).write(order); }
};

/// Writes the positions at which `mask` is true, in order.
struct Compact {
  Array mask;  // boolean [length], contiguous
  Array ends;  // int64 [ceil(length / chunk)]: the trues up to the end of each chunk
  Array out;   // int64 [trues]
  int64_t chunk;

  void list(auto& v) { v.fixed(chunk).read(mask, ends).write(out); }
};

/// out[.., i, ..] = x[.., index[.., i, ..], ..] along `axis`. A bad index is a fault of `who`.
struct Gather {
  const char* who;
  Array x;
  Array index;  // int64, of out's shape
  Array out;
  int axis;

  static constexpr bool reports_faults = true;
  void list(auto& v) { v.fixed(who, axis).read(x, index).write(out); }
};

/// Combines source[.., i, ..] into out[.., index[.., i, ..], ..], in order of i. `op` is add, mul,
/// maximum, minimum, or load to overwrite. A bad index is a fault of `who`.
struct Scatter {
  const char* who;
  Scalar op;
  Array source;  // of out's type, which is a lane type unless it overwrites
  Array index;   // int64, of source's shape
  Array out;
  int axis;

  static constexpr bool reports_faults = true;
  void list(auto& v) { v.fixed(who, op, axis).read(source, index).update(out); }
};

/// Fills `out` from the Philox stream that `state` names. See philox.hpp for the mapping.
struct Random {
  Array state;         // uint64 [seed, draw]
  Array out;           // contiguous: float32 uniform in [0, 1), boolean, or the uint32 words
  double probability;  // of true
  uint64_t skipped;    // draws that the state has not counted yet

  void list(auto& v) { v.number(probability, skipped).read(state).write(out); }
};

/// Raises a fault that was found by other calls, unless its kind is `none`.
struct RaiseFault {
  Array fault;      // int64, contiguous: the five numbers of a `Fault`
  const char* who;  // if null, the array is a `HeldFault`

  static constexpr bool reports_faults = true;
  void list(auto& v) { v.fixed(who).read(fault); }
};

/// A `Scatter` that is told the order of its index, so that each target can have its own thread.
/// It is optional. It also takes 16-bit floats, whose totals it rounds once.
struct SortedScatter {
  Scatter scatter;
  Array order;  // int64, of the index's shape: the result of `Sort` along the axis

  static constexpr bool reports_faults = true;
  void list(auto& v) { scatter.list(v.read(order)); }
};

/// The position along the middle axis of the first NaN, or else of the first largest or smallest
/// element. It is optional.
struct ArgExtreme {
  bool largest;
  Array x;    // [outer, length, inner], contiguous
  Array out;  // int64 [outer, inner], contiguous
  Array workspace;

  void list(auto& v) { v.fixed(largest).read(x).write(out); }
};

/// A user's own kernel. All arrays are contiguous, and may be empty.
struct Custom {
  void (*on_cpu)(const KernelArguments&);
  const char *name, *source;  // these last as long as the process
  std::vector<Array> inputs, outputs;
  std::vector<uint64_t> numbers;  // the bits of a double or, where `is_whole`, of an int64
  uint64_t is_whole;              // a bit for each
  int64_t blocks, threads;

  void list(auto& v) {
    v.fixed(on_cpu, name, source, is_whole, blocks, threads).count(numbers);
    for (uint64_t& number : numbers) v.number(number);
    v.read(inputs).write(outputs);
  }
};

}  // namespace reel::call
