// Matrix products of arrays, for the operations that are built on them.
#pragma once

#include <reel/core/array.hpp>

namespace reel::detail {

struct MatmulOptions {
  /// A matmul of 16-bit matrices is float32, and is never rounded to 16 bits.
  bool wide = false;
  /// As in `call::Matmul`.
  Array limit{};
  bool limits_terms = false;
};

/// a b + bias. Both have at least two axes, and their inner sizes agree.
Array multiply(const char* who, const Array& a, const Array& b, const Array& bias = {},
               const MatmulOptions& options = {});

/// The type in which matmuls take operands whose common type is `given`, under `Autocast`.
DType matmul_type(DType given);

/// Not initialised. A GPU is several times slower to multiply 16-bit rows that are not aligned, so
/// there a large array's rows are padded.
Array empty_rows(const Shape& shape, DType type, Device device);

}  // namespace reel::detail
