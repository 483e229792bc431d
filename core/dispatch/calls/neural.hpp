// The coarse calls of layers and optimizers. A backend may leave one out, or decline a call.
#pragma once

#include <reel/core/dispatch/calls/general.hpp>
#include <vector>

namespace reel::call {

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

/// out = a b + bias + addend, or the `relu` of that.
struct Matmul {
  Array a;     // [batch, m, k]; no size is 0
  Array b;     // [batch, k, n]
  Array bias;  // [n], contiguous; optional
  Array out;   // [batch, m, n]: contiguous, but on a GPU its rows may be padded
  MatrixForm a_form, b_form;
  bool wide = false;  // out is float32 though a and b have 16 bits; there is no bias then
  Array addend;       // as out, which it may be; optional
  bool relu = false;
  /// int64 [], optional. Only so many rows of `out` are wanted, or if it `limits_terms`, only so
  /// many terms of each sum are not 0. A backend may use that to do less.
  Array limit;
  bool limits_terms = false;
  /// If defined, a and b are the bytes of FP8 numbers, and their product is scaled by these, which
  /// are float32: [m] and [n], or both []. Each is contiguous along k, a multiple of 16. b is E4M3.
  Array a_scales, b_scales;
  bool a_is_e5m2 = false;  // as a gradient is; its sums are then never cut short of float32
  Array workspace;

  bool is_fp8() const { return a_scales.defined(); }

  void list(auto& v) {
    v.fixed(a_form.transposed, a_form.leading, b_form.transposed, b_form.leading, wide, relu,
            limits_terms, a_is_e5m2);
    v.read(a, b, bias, addend, limit, a_scales, b_scales).write(out);
  }
};

/// Transposes FP8 numbers, and pads the result's rows with zeros. All are contiguous.
struct Fp8Transpose {
  Array x;    // uint8 [rows, columns], with a multiple of 16 columns
  Array out;  // uint8 [columns, rows rounded up to 16]
  /// float32 [rows] and [], optional. Each row is first multiplied by its scale over `largest`.
  Array scales, largest;
  bool is_e5m2;

  void list(auto& v) { v.fixed(is_e5m2).read(x, scales, largest).write(out); }
};

/// A matmul whose `out` is not stored, but handed to a program of its shape, as the input with the
/// number `product`. Only a compiled step makes one.
struct MatmulEpilogue {
  Matmul matmul;
  Fused epilogue;
  int product;
  Array workspace;

  void list(auto& v) {
    v.read(matmul.a, matmul.b, matmul.bias).write(epilogue.outputs, epilogue.sums);
    for (int k = 0; k < std::ssize(epilogue.inputs); ++k) {
      if (k != product) v.read(epilogue.inputs[k]);
    }
  }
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

  /// Whether it convolves each channel alone, in 1 or 2 dimensions and without dilation.
  bool is_depthwise() const {
    return x.rank() <= 4 && groups == x.size(-1) && groups == weight.size(0) &&
           dilation.product() == 1;
  }

  void list(auto& v) {
    v.fixed(pass, stride, padding, dilation, groups).read(bias);
    v.write_if(pass == Pass::output, y).write_if(pass == Pass::input_gradient, x);
    v.write_if(pass == Pass::weight_gradient, weight);
  }
};

/// The largest element of each window, and which it was. For the `gradient`, x is written from the
/// others. All are contiguous and not empty, and every size fits well in 32 bits.
struct MaxPool {
  static constexpr int most_taps = 256;
  bool gradient = false;
  Array x, y;     // [batch, depth, height, width, channels]
  Array choices;  // uint8, of y's shape: a place in the window, counted in row-major order
  Dims kernel, stride, padding, dilation;

  void list(auto& v) {
    v.fixed(gradient, kernel, stride, padding, dilation);
    v.write_if(gradient, x).write_if(!gradient, y, choices);
  }
};

/// Average pooling or interpolation: along each axis, an output is a weighted sum of a run of
/// inputs. The `adjoint` writes x from y, and is the gradient. Both are contiguous and not empty,
/// and every size fits well in 32 bits. A backend that takes one direction takes the other.
struct Resample {
  enum class Kind { pool, pool_without_padding, adaptive_pool, nearest, linear, cubic };
  Kind kind;
  bool align_corners = false;
  Dims kernel{1, 1, 1}, stride{1, 1, 1}, padding{0, 0, 0};  // for the first two kinds
  bool adjoint = false;
  // For the last three kinds: whether to widen the filter where an axis shrinks, and the inputs
  // between two outputs, or 0 if that follows from the sizes.
  bool antialias = false;
  double steps[3] = {};
  Array x, y;  // [batch, depth, height, width, channels]
  Array workspace;

  void list(auto& v) {
    v.fixed(kind, align_corners, kernel, stride, padding, adjoint, antialias);
    for (double& step : steps) v.fixed(step);
    v.write_if(adjoint, x).write_if(!adjoint, y);
  }
};

/// `grid_sample`. The `input` pass writes x's gradient to x, and the `grid` pass the grid's to
/// `d_grid`; both read y's from y. All are contiguous and not empty. A backend that takes one pass
/// takes the others.
struct GridSample {
  enum class Pass { forward, input, grid };
  enum class Outside { zeros, border, reflection };
  Pass pass;
  int taps;  // along each axis: 1 for the nearest, 2 for linear and 4 for cubic
  Outside outside;
  bool align_corners;
  Array x;             // [batch, sizes..., channels]
  Array grid, d_grid;  // [batch, points, axes]
  Array y;             // [batch, points, channels]
  Array workspace;

  void list(auto& v) {
    v.fixed(pass, taps, outside, align_corners).read(grid).write(d_grid);
    v.write_if(pass == Pass::input, x).write_if(pass == Pass::forward, y);
  }
};

/// Sums over differences, in the pattern of a matmul, for distances and their gradients. All are
/// float32, contiguous and not empty.
struct Differences {
  /// What out[i, j] adds up, from l = left[i, k] and r = right[k, j].
  enum class Term {
    square,               // (l - r)^2
    absolute,             // |l - r|
    weighted_difference,  // r (origin[i, j] - l)
    weighted_sign,        // r sign(origin[i, j] - l)
  };
  Term term;
  Array left;    // [batch, m, inner]
  Array right;   // [batch, inner, n]
  Array origin;  // as out, for the weighted terms
  Array out;     // [batch, m, n]

  void list(auto& v) { v.fixed(term).read(left, right, origin).write(out); }
};

/// Each row's cross-entropy. All are contiguous, apart from gaps between the rows of the logits,
/// and not empty. A bad target is a fault.
struct CrossEntropy {
  Array logits;         // [rows, classes]
  Array targets;        // int64 [rows]
  Array class_weights;  // float32 [classes]; optional
  int64_t ignore_index;
  double smoothing;
  Array losses,
      weights;  // float32 [rows]; a weight is that of the row's target. 0 if it is ignored.
  Array saved;  // float32 [rows, 2]

  static constexpr bool reports_faults = true;
  void list(auto& v, bool is_forward = true) {
    v.fixed(ignore_index).number(smoothing).read(logits, targets, class_weights);
    v.write_if(is_forward, losses, weights, saved);
  }
};

/// A backend that takes the forward takes this too.
struct CrossEntropyGradient {
  CrossEntropy forward;
  Array upstream;  // float32 [rows], any stride
  Array out;       // as the logits; its padding may be written

  void list(auto& v) { forward.list(v.read(upstream).write(out), false); }
};

/// The sum of the squares of all elements of all `arrays`, which are contiguous.
struct SumSquares {
  std::vector<Array> arrays;
  Array out;  // float64 []
  Array workspace;

  void list(auto& v) { v.read(arrays).write(out); }
};

/// One Adam or AdamW update of contiguous arrays, in place.
struct AdamW {
  struct Slot {
    Array weight, gradient, mean, square;
    int column;     // its own in `factors`
    Array lowered;  // a 16-bit copy of the weight, to write too; optional
  };
  /// The rows of `factors`.
  enum Factor {
    apply,           // 0 to leave everything as it is
    gradient_scale,  // from clipping and loss scaling
    coupled_decay,   // times the weight, it is added to the gradient
    weight_scale,    // 1 - lr * decoupled weight decay
    step_size,       // lr / (1 - beta1^step)
    square_scale,    // 1 / (1 - beta2^step)
  };
  static constexpr int factor_count = square_scale + 1;
  std::vector<Slot> slots;
  Array factors;  // float64 [factor_count, parameters], contiguous
  double beta1, beta2, eps;
  double limit;  // on the size of an element of a scaled gradient

  void list(auto& v) {
    v.number(beta1, beta2, eps, limit).read(factors).count(slots);
    for (Slot& slot : slots)
      v.fixed(slot.column)
          .read(slot.gradient)
          .update(slot.weight, slot.mean, slot.square, slot.lowered);
  }
};

}  // namespace reel::call
