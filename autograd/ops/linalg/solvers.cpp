// Linear systems and determinants, by way of the LU and Cholesky factors.
#include <reel/autograd/ops/linalg/matrices.hpp>
#include <reel/core/dispatch/fault.hpp>
#include <reel/core/map.hpp>

namespace reel::linalg {
namespace {

using Kind = call::Substitution::Kind;

// A matrix in a form that solves: a triangle, or LU factors [..., n, n] and their pivots.
struct Factors {
  Kind kind;
  Array matrix, pivots{};
  bool has_unit_diagonal = false;

  Array solve(const Array& b, bool transposes) const {
    const Shape batch = batch_of(b.shape());
    const int64_t n = b.size(-2);
    Array a = matrix.expand(joined(batch, {n, n}));
    call::Substitution call{kind, transposes, has_unit_diagonal};
    if (kind == Kind::lu) {
      call.pivots = pivots.expand(joined(batch, {n})).contiguous().reshape({batch.product(), n});
    } else if (a.is_contiguous()) {  // as it lies, it is the transpose by columns
      a = a.transpose(-1, -2);
      call.kind = kind == Kind::lower ? Kind::upper : Kind::lower;
      call.transposed = !transposes;
    }
    call.a = by_columns(a, true);
    call.b = by_columns(b);
    if (b.numel() > 0) dispatch(b.device(), call);
    return from_columns(call.b, batch);
  }

  Tensor diagonal() const { return Tensor(matrix.diagonal(0, -2, -1)); }
};

Factors lu_of(const Tensor& a) {
  const Shape batch = batch_of(a.shape());
  const Factorisation call{
      .kind = Factorisation::Kind::lu,
      .a = by_columns(a.array()),
      .values = Array::empty({batch.product(), a.size(-1)}, DType::int32, a.device())};
  run(call);
  return {Kind::lu, from_columns(call.a, batch), call.values.reshape(joined(batch, {a.size(-1)}))};
}

// `b` has the whole batch.
Tensor solved(const Tensor& a, const Factors& factors, const Tensor& b, bool transposes = false) {
  const auto backward = [=](Backward& back) {
    const Tensor db = solved(a, factors, back.upstream(), !transposes);
    back.give(1, db);
    if (!back.wants(0)) return;
    const Tensor& x = back.output();
    Tensor da = transposes ? matmul(-x, transposed(db)) : matmul(-db, transposed(x));
    const int64_t gap = factors.has_unit_diagonal ? 1 : 0;
    if (factors.kind == Kind::lower) da = tril(std::move(da), -gap);
    if (factors.kind == Kind::upper) da = triu(std::move(da), gap);
    back.give(0, std::move(da));
  };
  return record("solve", factors.solve(b.array(), transposes), {a, b}, backward, Save::output);
}

Factors regular(Factors factors, const char* message) {
  if (!factors.has_unit_diagonal) fail_if((factors.diagonal() == 0).array(), message);
  return factors;
}

Tensor identity_like(const Tensor& a) { return eye(a.size(-1), options_of(a)).expand(a.shape()); }

Tensor sign_of_pivots(const Factors& lu) {
  const Tensor pivots(lu.pivots);
  const Tensor swaps = count_nonzero(pivots != arange(pivots.size(-1), pivots.device()) + 1, -1);
  return (1 - swaps % 2 * 2).to(lu.matrix.dtype());
}

// `factor` times the transpose of a's inverse.
Tensor times_inverse(const Tensor& factor, const Tensor& a, const Factors& lu) {
  return solved(a, lu, identity_like(a), true) * factor.unsqueeze(-1).unsqueeze(-1);
}

Tensor determinant(const Tensor& a, const Factors& lu);

// `factor` times the cofactors of the matrix that has those pivots in place of a's.
Tensor cofactors(const Tensor& factor, const Tensor& a, Factors lu, const Tensor& pivots) {
  lu.matrix = from_columns(by_columns(lu.matrix), batch_of(a.shape()));
  copy_into(lu.matrix.diagonal(0, -2, -1), pivots.array());
  return times_inverse(factor * determinant(a, lu), a, lu);
}

Tensor determinant_gradient(const Tensor& upstream, const Tensor& a, const Factors& lu) {
  const Tensor pivots = lu.diagonal(), sizes = pad(abs(pivots), -1, 0, 1, 1);
  if (!is_recording() || a.numel() == 0) {
    // A pivot of 0 is made tiny, which cancels between the determinant and the inverse.
    const Tensor tiny = amin(masked_fill(sizes, sizes == 0, 1), -1, true) *
                        (a.dtype() == DType::float32 ? 0x1p-24 : 0x1p-53);
    return cofactors(upstream, a, lu, where(pivots == 0, tiny, pivots));
  }
  // Here a tiny pivot would cancel all the digits. But cofactors are linear in each pivot, so they
  // are the mean of those with the smallest moved well to either side.
  const auto [ascending, order] = sort(a.size(-1) > 1 ? abs(pivots) : sizes, -1);
  const Tensor next = ascending.slice(-1, 1, 2);
  fail_if((next == 0).array(), "linalg::det: it has no second derivative where two pivots are 0");
  const Tensor is_smallest = arange(a.size(-1), a.device()) == order.slice(-1, 0, 1) % a.size(-1);
  const Tensor move = where(is_smallest, 2 * next, 0);
  return cofactors(upstream / 2, a, lu, pivots + move) +
         cofactors(upstream / 2, a, lu, pivots - move);
}

Tensor determinant(const Tensor& a, const Factors& lu) {
  return record("det", (sign_of_pivots(lu) * prod(lu.diagonal(), -1)).release(), {a},
                [a, lu](Backward& b) { b.give(0, determinant_gradient(b.upstream(), a, lu)); });
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b) {
  const Problem p("linalg::solve", a, Problem::square, b);
  return p.solution(solved(p.a, regular(lu_of(p.a), "linalg::solve: a matrix is singular"), p.b));
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
  const Problem p("linalg::solve_triangular", a, Problem::triangle, b);
  const Factors triangle{
      options.upper ? Kind::upper : Kind::lower, p.a.array(), {}, options.unit_diagonal};
  return p.solution(
      solved(p.a, regular(triangle, "linalg::solve_triangular: a matrix is singular"), p.b));
}

Tensor cholesky_solve(const Tensor& factor, const Tensor& b) {
  const Problem p("linalg::cholesky_solve", factor, Problem::triangle, b);
  const Factors lower{Kind::lower, p.a.array()};
  regular(lower, "linalg::cholesky_solve: a matrix is singular");
  return p.solution(solved(p.a, lower, solved(p.a, lower, p.b), true));
}

Tensor cholesky(const Tensor& a) {
  const Problem p("linalg::cholesky", a, Problem::square);
  const Factorisation call{.kind = Factorisation::Kind::cholesky, .a = by_columns(p.a.array())};
  const Tensor failed(run(call));
  const Tensor is_finite =
      all(isfinite(Tensor(call.a.diagonal(0, 1, 2))), 1);  // LAPACK may not ask
  fail_if((failed | ~is_finite).array(), "linalg::cholesky: a matrix is not positive definite");
  const auto backward = [](Backward& b) {
    const Tensor& l = b.output();
    const Factors lower{Kind::lower, l.array()};
    const Tensor half = tril(matmul(transposed(l), tril(b.upstream()))) * 0.5;
    const Tensor middle = half + transposed(tril(half, -1));
    b.give(0, transposed(solved(l, lower, transposed(solved(l, lower, middle, true)), true)));
  };
  return p.result(record("cholesky",
                         tril(Tensor(from_columns(call.a, batch_of(a.shape())))).release(), {p.a},
                         backward, Save::output));
}

Tensor inv(const Tensor& a) {
  const Problem p("linalg::inv", a, Problem::square);
  const Factors lu = regular(lu_of(p.a), "linalg::inv: a matrix is singular");
  const auto backward = [](Backward& b) {
    const Tensor inverse = transposed(b.output());
    b.give(0, -matmul(matmul(inverse, b.upstream()), inverse));
  };
  return p.result(
      record("inv", lu.solve(identity_like(p.a).array(), false), {p.a}, backward, Save::output));
}

Tensor det(const Tensor& a) {
  const Problem p("linalg::det", a, Problem::square);
  return p.result(determinant(p.a, lu_of(p.a)));
}

SignAndLog slogdet(const Tensor& a) {
  const Problem p("linalg::slogdet", a, Problem::square);
  const Factors lu = lu_of(p.a);
  const Tensor size =
      record("slogdet", sum(log(abs(lu.diagonal())), -1).release(), {p.a},
             [a = p.a, lu](Backward& b) { b.give(0, times_inverse(b.upstream(), a, lu)); });
  return {p.result(sign_of_pivots(lu) * prod(sign(lu.diagonal()), -1)), p.result(size)};
}

}  // namespace reel::linalg
