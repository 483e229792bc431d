// Linear algebra on the last two axes; any others are a batch, and are broadcast. It is computed in
// float32 or float64, also under `Autocast`. On a GPU, an error about a matrix's values is thrown
// when the host next looks.
#pragma once

#include <reel/autograd/tensor.hpp>

namespace reel::linalg {

// In these three, b is [..., n, k] or a vector [n]. They throw if a pivot is exactly 0.

/// The x for which `matmul(a, x)` is b. As in PyTorch, a b that has a's shape without its last axis
/// is a batch of vectors.
REEL_API Tensor solve(const Tensor& a, const Tensor& b);

struct TriangularOptions {
  /// Which triangle of `a` is read.
  bool upper = false;
  bool unit_diagonal = false;
};

REEL_API Tensor solve_triangular(const Tensor& a, const Tensor& b,
                                 const TriangularOptions& options = {});
/// `solve`, given the `cholesky` of a.
REEL_API Tensor cholesky_solve(const Tensor& factor, const Tensor& b);

/// The lower triangular L with L L^T = a. It reads the lower triangle, and throws unless the matrix
/// is positive definite. The gradient is symmetric.
REEL_API Tensor cholesky(const Tensor& a);

REEL_API Tensor inv(const Tensor& a);
/// Its gradient is right at a singular matrix too. Its second derivative throws if two pivots are
/// 0.
REEL_API Tensor det(const Tensor& a);

struct SignAndLog {
  Tensor sign, logabsdet;
};
/// 0 and -inf for a singular matrix.
REEL_API SignAndLog slogdet(const Tensor& a);

// For these, a is [..., m, n], and k is the lesser of m and n.

struct Qr {
  Tensor q, r;  // [..., m, k] and [..., k, n]
};
/// The gradient needs the first k columns to be independent.
REEL_API Qr qr(const Tensor& a);

// The next four throw for NaN or infinity. The sign of each vector is arbitrary, and where two
// values are equal, the vectors' gradient and the second derivatives are NaN.

struct Eigen {
  Tensor values;   // ascending
  Tensor vectors;  // as columns
};
/// Of a symmetric matrix, whose lower triangle it reads. The gradient is symmetric.
REEL_API Eigen eigh(const Tensor& a);
REEL_API Tensor eigvalsh(const Tensor& a);

struct Svd {
  Tensor u, s, vh;  // [..., m, k], [..., k] descending, and [..., k, n]
};
REEL_API Svd svd(const Tensor& a);
REEL_API Tensor svdvals(const Tensor& a);

struct RankOptions {
  /// Singular values up to this share of the largest count as 0. By default it is the type's
  /// epsilon times the greater of m and n. That factor is at most 4 k in float32, and 1 in 16 bits.
  double rtol = -1;
};

/// The Moore-Penrose inverse. Its gradient is that at a constant rank.
REEL_API Tensor pinv(const Tensor& a, const RankOptions& options = {});
/// The shortest x that brings `matmul(a, x)` nearest to b, which is as for `solve`.
REEL_API Tensor lstsq(const Tensor& a, const Tensor& b, const RankOptions& options = {});

}  // namespace reel::linalg
