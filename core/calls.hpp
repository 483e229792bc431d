// The arguments of the dispatch table's entries. The caller has checked them and allocated the
// outputs, and all arrays are on one device. CTC's entries are in ctc_calls.hpp.
#pragma once

#include <reel/core/array.hpp>
#include <reel/core/program.hpp>
#include <vector>

namespace reel::call {

// General entries. Every backend has them, for every type. No output is empty.

/// Runs `program` on each element. All arrays have one shape, and any strides.
struct Map {
  Program program;
  std::vector<Array> inputs, outputs;
};

/// Combines each `chunk` consecutive elements along the middle axis with `op`: add, maximum or
/// minimum. The order of a sum depends only on the length and on whether `inner` is 1.
struct Reduce {
  Scalar op;
  Array x;    // [outer, length, inner], any strides
  Array out;  // [outer, ceil(length / chunk), inner], contiguous, of x's lane type
  int64_t chunk;
};

/// out[.., i, ..] = x[.., index[.., i, ..], ..] along `axis`. A bad index is a fault.
struct Gather {
  Array x;
  Array index;  // int64, of out's shape
  Array out;
  int axis;
};

/// out[.., index[.., i, ..], ..] += source[.., i, ..] in order of i. A bad index is a fault.
struct ScatterAdd {
  Array source;  // of a lane type, as `out` is
  Array index;   // int64, of source's shape
  Array out;
  int axis;
};

/// Fills `out` from the Philox stream that `state` names. See philox.hpp for the mapping.
struct Random {
  Array state;         // uint64 [seed, draw]
  Array out;           // contiguous: float32 uniform in [0, 1), or boolean
  double probability;  // of true
};

/// Raises a fault that was found by other calls, unless its kind is `none`.
struct RaiseFault {
  Array fault;  // int64, contiguous: the fields of a `Fault`
};

// Coarse entries. A backend may leave one out, or decline a call.

/// How a batch of matrices lies in memory, in the terms of BLAS.
struct MatrixForm {
  bool transposed;  // the columns are contiguous, not the rows
  int64_t leading;  // the distance from one of those to the next

  /// None if neither rows nor columns are contiguous and apart.
  static std::optional<MatrixForm> of(const Array& x) {
    for (const int inner : {2, 1}) {
      const int outer = 3 - inner;
      const int64_t leading = x.size(outer) == 1 ? x.size(inner) : x.stride(outer);
      if ((x.size(inner) == 1 || x.stride(inner) == 1) && leading >= x.size(inner) &&
          x.stride(0) >= 0) {
        return MatrixForm{inner == 1, leading};
      }
    }
    return std::nullopt;
  }
};

/// out = a b + bias.
struct Matmul {
  Array a;     // [batch, m, k]; no size is 0
  Array b;     // [batch, k, n]
  Array bias;  // [n], contiguous; optional
  Array out;   // [batch, m, n], contiguous
  MatrixForm a_form, b_form;
  Array workspace;
};

/// A convolution in 1 to 3 dimensions, or one of its gradients: `pass` says which array is written
/// from the other two. All are contiguous and not empty.
struct Convolution {
  enum class Pass { output, input_gradient, weight_gradient };
  Pass pass;
  Array x;       // [batch, sizes..., channels]
  Array weight;  // [outputs, channels / groups, kernel...]
  Array bias;    // [outputs]; optional, and only for the output
  Array y;       // [batch, sizes..., outputs]
  Dims stride, padding, dilation;
  int64_t groups;
  Array workspace;

  /// Whether it is a 1-D convolution of each channel alone, with stride and dilation 1.
  bool is_depthwise_1d() const {
    return x.rank() == 3 && groups == x.size(2) && groups == weight.size(0) && stride[0] == 1 &&
           dilation[0] == 1;
  }
};

/// y = (x - mean) / sqrt(variance + eps) * weight + bias, for each row. All are contiguous.
struct LayerNorm {
  Array x;  // [rows, width]
  Array weight, bias;
  Array y;
  Array moments;  // float32 [rows, 2]: the mean, and 1 / sqrt(variance + eps)
  double eps;
};

struct LayerNormGradient {
  Array x, weight, moments, dy;
  Array dx;
  Array dparameters;  // [2, width]: the gradients of the weight and of the bias
  Array workspace;
};

/// The sum of the squares of all elements of all `arrays`, which are contiguous.
struct SumSquares {
  std::vector<Array> arrays;
  Array out;  // float64 []
  Array workspace;
};

/// One AdamW update of contiguous arrays, in place.
struct AdamW {
  struct Slot {
    Array weight, gradient, mean, square;
  };
  /// The positions in `factors`.
  enum Factor {
    apply,           // 0 to leave everything as it is
    gradient_scale,  // from clipping
    weight_scale,    // 1 - lr * weight_decay
    step_size,       // lr / (1 - beta1^step)
    square_scale,    // 1 / (1 - beta2^step)
  };
  static constexpr int factor_count = square_scale + 1;
  std::vector<Slot> slots;
  Array factors;  // float64 [factor_count]
  double beta1, beta2, eps;
};

}  // namespace reel::call
