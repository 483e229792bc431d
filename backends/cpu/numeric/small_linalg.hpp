// LU, Cholesky and substitution for small matrices, where a call of OpenBLAS costs more than the
// work, and takes a lock that all threads share. The results have LAPACK's form.
#pragma once

#include <cmath>
#include <reel/core/dispatch/calls/numeric.hpp>
#include <utility>

namespace reel::cpu {

inline constexpr int most_small_side = 10;

/// It lies by columns. A factorisation returns 0, or the step at which it failed, from 1.
template <class T>
struct SmallMatrix {
  T* data;
  int n;

  T& operator()(int row, int column) const { return data[column * n + row]; }

  int cholesky() const {
    const SmallMatrix& a = *this;
    for (int j = 0; j < n; ++j) {
      for (int i = j; i < n; ++i) {
        T rest = a(i, j);
        for (int k = 0; k < j; ++k) rest -= a(i, k) * a(j, k);
        if (i == j && !(rest > 0)) return j + 1;
        a(i, j) = i == j ? std::sqrt(rest) : rest / a(j, j);
      }
    }
    return 0;
  }

  int lu(int* pivots) const {
    const SmallMatrix& a = *this;
    int status = 0;
    for (int j = 0; j < n; ++j) {
      int best = j;
      for (int i = j + 1; i < n; ++i) best = std::abs(a(i, j)) > std::abs(a(best, j)) ? i : best;
      pivots[j] = best + 1;
      for (int k = 0; k < n; ++k) std::swap(a(j, k), a(best, k));
      if (a(j, j) == 0 && status == 0) status = j + 1;
      for (int i = j + 1; i < n; ++i) {
        if (a(j, j) != 0) a(i, j) /= a(j, j);
        const T factor = a(i, j);
        for (int k = j + 1; k < n; ++k) a(i, k) -= factor * a(j, k);
      }
    }
    return status;
  }

  /// For one column of the right side.
  void substitute(const call::Substitution& call, const int* pivots, T* b) const {
    using Kind = call::Substitution::Kind;
    if (call.kind != Kind::lu)
      return solve(call.kind == Kind::lower, call.transposed, call.has_unit_diagonal, b);
    for (int i = 0; i < n && !call.transposed; ++i) std::swap(b[i], b[pivots[i] - 1]);
    for (const bool lower : {!call.transposed, call.transposed})
      solve(lower, call.transposed, lower, b);
    for (int i = n - 1; i >= 0 && call.transposed; --i) std::swap(b[i], b[pivots[i] - 1]);
  }

 private:
  void solve(bool lower, bool transposed, bool has_unit_diagonal, T* b) const {
    const int down = transposed ? n : 1, across = transposed ? 1 : n;
    const int step = lower != transposed ? 1 : -1, first = step > 0 ? 0 : n - 1;
    for (int i = first; i >= 0 && i < n; i += step) {
      T rest = b[i];
      for (int k = first; k != i; k += step) rest -= data[i * down + k * across] * b[k];
      b[i] = has_unit_diagonal ? rest : rest / (*this)(i, i);
    }
  }
};

}  // namespace reel::cpu
