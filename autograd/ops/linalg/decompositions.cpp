// QR, eigenvalues and singular values, and what follows from those.
#include <reel/autograd/ops/elementwise/formula.hpp>
#include <reel/autograd/ops/linalg/matrices.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/core/dispatch/fault.hpp>

namespace reel::linalg {
namespace {

using formula::div_or_zero;
using Kind = Factorisation::Kind;

Tensor upstream_or_zeros(Backward& b, int i) {
  return b.upstream(i).defined() ? b.upstream(i) : zeros_like(b.output(i));
}

// x_j - x_i at [i, j], but 1 on the diagonal.
Tensor gaps(const Tensor& x) {
  return x.unsqueeze(-2) - x.unsqueeze(-1) + eye(x.size(-1), options_of(x));
}

// How the gradient of orthonormal columns turns each pair of them. Without a gap that is unknown,
// unless neither has a gradient.
Tensor turns(const Tensor& columns, const Tensor& gradient, const Tensor& gaps) {
  const Tensor x = matmul(transposed(columns), gradient);
  const Tensor is_used = any(gradient != 0, -2, true);
  return where((gaps == 0) & (is_used | transposed(is_used)), NAN,
               div_or_zero(x - transposed(x), gaps));
}

// Of a matrix that is at least as tall as it is wide.
Qr tall_qr(const Tensor& a) {
  const Shape batch = batch_of(a.shape());
  const int64_t n = a.size(-1);
  Factorisation call{.kind = Kind::qr,
                     .a = by_columns(a.array()),
                     .values = Array::empty({batch.product(), n}, a.dtype(), a.device())};
  run(call);
  const Array r = triu(Tensor(from_columns(call.a, batch).slice(-2, 0, n).clone())).release();
  call.kind = Kind::form_q;
  run(call);
  const std::vector<Tensor> results =
      Operation("qr", {a}, Save::output).finish({from_columns(call.a, batch), r}, [](Backward& b) {
        const Tensor &q = b.output(0), &r = b.output(1), dq = upstream_or_zeros(b, 0);
        const Tensor m =
            tril(matmul(r, transposed(triu(upstream_or_zeros(b, 1)))) - matmul(transposed(dq), q));
        const Tensor sum = dq + matmul(q, m + transposed(tril(m, -1)));
        fail_if((r.diagonal(0, -2, -1) == 0).array(),
                "linalg::qr: a matrix whose columns are not independent has no gradient");
        b.give(0, transposed(solve_triangular(r, transposed(sum), {.upper = true})));
      });
  return {results[0], results[1]};
}

// LAPACK would end the process, and a GPU goes on after a fault.
Array finite(const Tensor& a, const char* message) {
  const Tensor is_bad = ~isfinite(a);
  fail_if(is_bad.array(), message);
  return where(is_bad, 0, a.detach()).release();
}

Eigen eigen(const Tensor& a, bool wants_vectors) {
  Operation operation("eigh", {a}, Save::output);
  const Shape batch = batch_of(a.shape());
  const Array lower = finite(tril(a.detach()), "linalg::eigh: a matrix has NaN or infinity");
  const Factorisation call{
      .kind = Kind::eigh,
      .wants_vectors = wants_vectors || operation.recorded(),
      .a = by_columns(lower.transpose(-1, -2)),
      .values = Array::empty({batch.product(), a.size(-1)}, a.dtype(), a.device())};
  fail_if(run(call), "linalg::eigh: it did not converge");
  const std::vector<Tensor> results = operation.finish(
      {call.values.reshape(joined(batch, {a.size(-1)})), from_columns(call.a, batch)},
      [](Backward& b) {
        const Tensor& v = b.output(1);
        Tensor left = v * upstream_or_zeros(b, 0).unsqueeze(-2);
        if (b.upstream(1).defined())
          left += matmul(v, 0.5 * turns(v, b.upstream(1), gaps(b.output(0))));
        b.give(0, matmul(left, transposed(v)));
      });
  return {results[0], results[1]};
}

void give_svd_gradient(Backward& b) {
  const Tensor &u = b.output(0), &s = b.output(1), &v = b.output(2);
  const Tensor across = s.unsqueeze(-2);
  Tensor left = u * upstream_or_zeros(b, 1).unsqueeze(-2);
  if (const Tensor& du = b.upstream(0); du.defined()) {
    left += matmul(u, turns(u, du, gaps(s * s)) * across);
    if (u.size(-2) > u.size(-1))
      left += div_or_zero(du - matmul(u, matmul(transposed(u), du)), across);
  }
  if (const Tensor& dv = b.upstream(2); dv.defined())
    left += matmul(u, s.unsqueeze(-1) * turns(v, dv, gaps(s * s)));
  b.give(0, matmul(left, transposed(v)));
}

// A tall matrix is first cut down to its R.
Svd singular(const Tensor& a, bool wants_vectors) {
  if (a.size(-2) < a.size(-1)) {
    const auto [u, s, vh] = singular(transposed(a), wants_vectors);
    return wants_vectors ? Svd{transposed(vh), s, transposed(u)} : Svd{.s = s};
  }
  Operation operation("svd", {a}, Save::output);
  const Shape batch = batch_of(a.shape());
  Qr cut{.r = Tensor(finite(a, "linalg::svd, pinv or lstsq: a matrix has NaN or infinity"))};
  if (a.size(-2) > a.size(-1)) cut = tall_qr(cut.r);
  Factorisation call{.kind = Kind::svd,
                     .wants_vectors = wants_vectors || operation.recorded(),
                     .a = by_columns(cut.r.array()),
                     .values = Array::empty({batch.product(), a.size(-1)}, a.dtype(), a.device())};
  for (Array* vectors : {&call.left, &call.right}) {
    if (call.wants_vectors) *vectors = Array::empty(call.a.shape(), a.dtype(), a.device());
  }
  fail_if(run(call), "linalg::svd: it did not converge");
  const Array values = call.values.reshape(joined(batch, {a.size(-1)}));
  if (!call.wants_vectors) return {.s = Tensor(values)};
  const Tensor u(from_columns(call.left, batch));
  const std::vector<Tensor> results = operation.finish(
      {(cut.q.defined() ? matmul(cut.q, u) : u).array(), values, from_columns(call.right, batch)},
      give_svd_gradient);
  return {results[0], results[1], transposed(results[2])};
}

double epsilon_of(DType type) {
  if (type == DType::bfloat16) return 0x1p-7;
  if (type == DType::float16) return 0x1p-10;
  return type == DType::float64 ? 0x1p-52 : 0x1p-23;
}

// The noise of a factorisation grows with the longer side. In float32 that would hide the intercept
// of a line through 100,000 points, so a thin matrix is factorised in float64.
Tensor pseudoinverse(const Tensor& a, DType given, const RankOptions& options) {
  const auto longer = static_cast<double>(std::max(a.size(-1), a.size(-2)));
  const double most = 4 * static_cast<double>(std::min(a.size(-1), a.size(-2)));
  const DType type = longer > most ? DType::float64 : a.dtype();
  const auto [u, s, vh] = singular(a.detach().to(type), true);
  const double noise = std::max({epsilon_of(given), epsilon_of(a.dtype()) * std::min(longer, most),
                                 epsilon_of(type) * longer});
  const Tensor inverted =
      where(s > s.slice(-1, 0, 1) * (options.rtol >= 0 ? options.rtol : noise), 1 / s, 0);
  const Tensor inverse = matmul(transposed(vh) * inverted.unsqueeze(-2), transposed(u));
  const auto backward = [a](Backward& b) {
    const Tensor p = b.output(), pt = transposed(p), g = b.upstream(), gt = transposed(g);
    // The products are grouped so that none is larger than a.
    if (a.size(-2) >= a.size(-1)) {
      const Tensor gram = matmul(p, pt), first = matmul(gt, gram),
                   second = matmul(pt, matmul(p, gt));
      return b.give(0, first - matmul(a, matmul(p, first)) + second - matmul(second, matmul(p, a)) -
                           matmul(pt, matmul(g, pt)));
    }
    const Tensor first = matmul(matmul(gt, p), pt), second = matmul(matmul(pt, p), gt);
    b.give(0, first - matmul(matmul(a, p), first) + second - matmul(matmul(second, p), a) -
                  matmul(matmul(pt, g), pt));
  };
  return record("pinv", inverse.to(a.dtype()).release(), {a}, backward, Save::output);
}

}  // namespace

Qr qr(const Tensor& a) {
  const Problem p("linalg::qr", a, Problem::any);
  const int64_t m = a.size(-2);
  const bool is_wide = m < a.size(-1);
  const auto [q, r] = tall_qr(is_wide ? p.a.slice(-1, 0, m) : p.a);
  return {p.result(q),
          p.result(is_wide ? cat({r, matmul(transposed(q), p.a.slice(-1, m))}, -1) : r)};
}

Eigen eigh(const Tensor& a) {
  const Problem p("linalg::eigh", a, Problem::square);
  const auto [values, vectors] = eigen(p.a, true);
  return {p.result(values), p.result(vectors)};
}

Tensor eigvalsh(const Tensor& a) {
  const Problem p("linalg::eigvalsh", a, Problem::square);
  return p.result(eigen(p.a, false).values);
}

Svd svd(const Tensor& a) {
  const Problem p("linalg::svd", a, Problem::any);
  const auto [u, s, vh] = singular(p.a, true);
  return {p.result(u), p.result(s), p.result(vh)};
}

Tensor svdvals(const Tensor& a) {
  const Problem p("linalg::svdvals", a, Problem::any);
  return p.result(singular(p.a, false).s);
}

Tensor pinv(const Tensor& a, const RankOptions& options) {
  const Problem p("linalg::pinv", a, Problem::any);
  return p.result(pseudoinverse(p.a, a.dtype(), options));
}

Tensor lstsq(const Tensor& a, const Tensor& b, const RankOptions& options) {
  const Problem p("linalg::lstsq", a, Problem::any, b);
  return p.solution(matmul(pseudoinverse(p.a, a.dtype(), options), p.b));
}

}  // namespace reel::linalg
