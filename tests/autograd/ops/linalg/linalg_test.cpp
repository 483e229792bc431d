// Solvers are checked against elimination by hand, and decompositions by what defines them.
#include "support/check_op.hpp"

using namespace test;

namespace {

using Matrix = std::vector<Values>;

Tensor transposed(const Tensor& a) { return a.transpose(-1, -2); }
Tensor noise(const Shape& shape, uint64_t seed = 1) {
  return make(random_values(shape.product(), seed), shape, DType::float64);
}

// Of the matrices [batch, n, n] of a `check_op` row, so that they are far from singular.
Tensor lifted(const Tensor& a) { return a + eye(a.size(-1), options_of(a)) * 8; }
Tensor symmetric(const Tensor& a) { return lifted((a + transposed(a)) / 2); }

Matrix matrix_of(const Host& x, int64_t item,
                 const std::function<double(int64_t, int64_t, double, double)>& f) {
  Matrix rows(x.shape[1], Values(x.shape[2]));
  for (int64_t i = 0; i < x.shape[1]; ++i) {
    for (int64_t j = 0; j < x.shape[2]; ++j)
      rows[i][j] = f(i, j, x({item, i, j}) + (i == j ? 8 : 0), x({item, j, i}) + (i == j ? 8 : 0));
  }
  return rows;
}

double whole(int64_t /*i*/, int64_t /*j*/, double own, double /*mirror*/) { return own; }
double both_halves(int64_t /*i*/, int64_t /*j*/, double own, double mirror) {
  return (own + mirror) / 2;
}

// Makes `a` diagonal, and does the same to b.
void eliminate(Matrix& a, Values& b) {
  for (size_t k = 0; k < a.size(); ++k) {
    for (size_t i = 0; i < a.size(); ++i) {
      const double factor = i == k ? 0 : a[i][k] / a[k][k];
      for (size_t j = 0; j < a.size(); ++j) a[i][j] -= factor * a[k][j];
      b[i] -= factor * b[k];
    }
  }
}

// With one input, b is the identity.
Reference solution(double (*part)(int64_t, int64_t, double, double)) {
  return [=](const Hosts& x) {
    const Host b =
        x.size() > 1 ? x[1] : Host::generate(x[0].shape, [](Index i) { return i[1] == i[2]; });
    return Host::generate(b.shape.with(0, std::max(b.shape[0], x[0].shape[0])), [&](Index i) {
      Matrix a = matrix_of(x[0], i[0], part);
      Values column(a.size());
      for (size_t row = 0; row < a.size(); ++row)
        column[row] = b(i.with(1, static_cast<int64_t>(row)));
      eliminate(a, column);
      return column[i[1]] / a[i[1]][i[1]];
    });
  };
}

Reference determinant(bool as_logarithm) {
  return [=](const Hosts& x) {
    return Host::generate({x[0].shape[0]}, [&](Index i) {
      Matrix a = matrix_of(x[0], i[0], whole);
      Values unused(a.size());
      eliminate(a, unused);
      double product = 1;
      for (size_t k = 0; k < a.size(); ++k) product *= a[k][k];
      return as_logarithm ? std::log(product) : product;
    });
  };
}

void check_row(const TensorFunction& op, const Reference& reference,
               const std::vector<std::vector<Shape>>& shapes) {
  check_op({op, reference, shapes, -1, 1, Takes::floats});
}

const std::vector<std::vector<Shape>> squares{{{2, 3, 3}}, {{1, 4, 4}}, {{3, 1, 1}}};
const std::vector<std::vector<Shape>> systems{
    {{2, 3, 3}, {2, 3, 2}}, {{1, 3, 3}, {2, 3, 1}}, {{1, 4, 4}, {1, 4, 2}}};
const std::vector<Shape> rectangles{{2, 4, 4},  {5, 3},    {2, 2, 4}, {3, 40, 35},
                                    {150, 150}, {0, 2, 2}, {3, 0}};

Verdict is_orthonormal(const Tensor& columns) {
  const Tensor products = matmul(transposed(columns), columns);
  return close(products,
               values_of(eye(columns.size(-1), options_of(columns)).expand(products.shape())),
               1e-11);
}

// Twice by finite differences if it is small, and float32 against float64.
void check_gradients(const std::function<Tensor(const Tensor&)>& f, const Tensor& a) {
  if (a.numel() == 0 || a.numel() > 50) return;
  CHECK(gradcheck(f, {a}, {.absolute = 1e-6, .relative = 1e-5, .order = 2}));
  CHECK(close(f(a.to(DType::float32)), values_of(f(a)), 1e-4));
}

}  // namespace

TEST_CASE("solve, inv and lstsq") {
  check_row([](const Tensor& a, const Tensor& b) { return linalg::solve(lifted(a), b); },
            solution(whole), systems);
  check_row([](const Tensor& a, const Tensor& b) { return linalg::lstsq(lifted(a), b); },
            solution(whole), systems);
  check_row([](const Tensor& a) { return linalg::inv(lifted(a)); }, solution(whole), squares);
  check_row([](const Tensor& a) { return linalg::pinv(lifted(a)); }, solution(whole), squares);
  const Tensor swap = make({0, 2, 4, 0}, {2, 2});
  CHECK(close(linalg::solve(swap, make({2, 8})), {2, 1}));
  CHECK(linalg::solve(swap.expand({3, 2, 2}), noise({3, 2})).shape() == Shape{3, 2});
  // The line through (0, 0), (1, 1) and (2, 5), and the shortest solution of x + y = 2.
  CHECK(close(linalg::lstsq(make({1, 0, 1, 1, 1, 2}, {3, 2}), make({0, 1, 5})), {-0.5, 2.5}, 1e-5));
  CHECK(close(linalg::lstsq(make({1, 1, 2, 2}, {2, 2}), make({2, 4})), {1, 1}, 1e-5));
}

TEST_CASE("triangular and Cholesky solves") {
  check_row([](const Tensor& a, const Tensor& b) { return linalg::solve_triangular(lifted(a), b); },
            solution([](int64_t i, int64_t j, double own, double) { return j <= i ? own : 0; }),
            systems);
  check_row(
      [](const Tensor& a, const Tensor& b) { return linalg::solve_triangular(a, b, {true, true}); },
      solution(
          [](int64_t i, int64_t j, double own, double) { return j > i ? own : (i == j ? 1 : 0); }),
      systems);
  check_row(
      [](const Tensor& a, const Tensor& b) {
        return linalg::cholesky_solve(linalg::cholesky(symmetric(a)), b);
      },
      solution(both_halves), systems);
  CHECK(close(linalg::cholesky(make({4, not_a_number, 2, 10}, {2, 2})), {2, 0, 1, 3}));
}

TEST_CASE("det and slogdet") {
  check_row([](const Tensor& a) { return linalg::det(lifted(a)); }, determinant(false), squares);
  check_row([](const Tensor& a) { return linalg::slogdet(lifted(a)).logabsdet; }, determinant(true),
            squares);
  const Tensor a = make({0, 2, 4, 0, 1, 2, 2, 4}, {2, 2, 2});
  CHECK(close(linalg::det(a), {-8, 0}));
  CHECK(close(linalg::slogdet(a).sign, {-1, 0}));
  CHECK(close(linalg::slogdet(a).logabsdet, {std::log(8), -inf}, 1e-6));
  CHECK(close(gradient_of(linalg::det, a), {0, -4, -2, 0, 4, -2, -2, 1}, 1e-5));  // the cofactors
}

TEST_CASE("det's derivatives at singular matrices") {
  const Tensor uneven = make({1e4, 0, 0, 0, 1e-3, 0, 0, 0, 0}, {3, 3});
  CHECK(close(gradient_of(linalg::det, uneven), {0, 0, 0, 0, 0, 0, 0, 0, 10}, 1e-5));
  CHECK(close(hessian(linalg::det, make({1, 2, 2, 4}, {2, 2})).flatten(),
              {0, 0, 0, 1, 0, 0, -1, 0, 0, -1, 0, 0, 1, 0, 0, 0}, 1e-5));
  // Its last pivot is only rounding error. These are the slopes of a11 a22 - a12 a21.
  CHECK(close(hessian(linalg::det, make({1, 2, 3, 4, 5, 6, 7, 8, 9}, {3, 3}))[0][0],
              {0, 0, 0, 0, 9, -8, 0, -6, 5}, 1e-4));
  CHECK(close(hessian(linalg::det, make({0}, {1, 1})).flatten(), {0}, 1e-6));
  CHECK(throws([] { values_of(hessian(linalg::det, make({0, 0, 0, 0}, {2, 2}))); },
               "two pivots are 0"));
}

TEST_CASE("lstsq and pinv tell small singular values from rounding") {
  const auto fit = [](double first, double last, int64_t count, double intercept) {
    const Tensor t = linspace(first, last, count, {.device = device()});
    return linalg::lstsq(stack({ones_like(t), t}, 1), intercept + 2 * t);
  };
  CHECK(close(fit(0, 100, 100'000, 5), {5, 2}, 1e-3));
  CHECK(close(fit(1950, 2020, 200, 500), {500, 2}, 1e-3));
  // A column that is twice another gets twice its share.
  const Tensor column = rand({100'000}, {.device = device()}) * 0.1;
  CHECK(close(linalg::lstsq(stack({column * 3, column * 6}, 1), column * 15), {1, 2}, 1e-3));
  // That of u v' is v u' / (|u| |v|)^2.
  for (const DType type : {DType::bfloat16, DType::float16, DType::float32}) {
    const Tensor a = make({0.1, 0.7, 0.2, 1.4, 0.3, 2.1}, {3, 2}, type);
    CHECK(close(linalg::pinv(a) * 70, {1, 2, 3, 7, 14, 21}, 0.03));
  }
}

TEST_CASE("equal eigenvalues give NaN, but only where their vectors have a gradient") {
  const Tensor a = make({1, 0, 0, 0, 1, 0, 0, 0, 3}, {3, 3});
  const auto corner_of = [](int64_t column) {
    return [=](const Tensor& x) { return square(sum(linalg::eigh(x).vectors.select(1, column))); };
  };
  CHECK(any(isnan(gradient_of(corner_of(0), a))).item<bool>());
  // The last vector tilts by a20 / 2 and a21 / 2.
  CHECK(close(gradient_of(corner_of(2), a), {0, 0, 0.5, 0, 0, 0.5, 0.5, 0.5, 0}, 1e-6));
}

TEST_CASE("large and many systems") {
  for (const Shape& shape : {Shape{300, 9, 9}, {3, 100, 100}, {2, 300, 300}}) {
    const Tensor a = noise(shape), b = noise(shape.with(2, 3), 2),
                 definite = lifted(matmul(a, transposed(a)));
    CHECK(close(matmul(a, linalg::solve(a, b)), values_of(b), 1e-8));
    CHECK(close(matmul(definite, linalg::cholesky_solve(linalg::cholesky(definite), b)),
                values_of(b), 1e-10));
  }
}

TEST_CASE("qr, svd and pinv") {
  for (const Shape& shape : rectangles) {
    INFO(to_string(shape));
    const Tensor a = noise(shape);
    const auto [q, r] = linalg::qr(a);
    CHECK(is_orthonormal(q));
    CHECK(close(matmul(q, triu(r)), values_of(a), 1e-11));
    const auto [u, s, vh] = linalg::svd(a);
    CHECK(is_orthonormal(u));
    CHECK(is_orthonormal(transposed(vh)));
    CHECK(close(matmul(u * s.unsqueeze(-2), vh), values_of(a), 1e-11));
    CHECK(
        close(linalg::svdvals(a), values_of(sort(abs(s), -1, {.descending = true}).values), 1e-11));
    CHECK(close(matmul(matmul(a, linalg::pinv(a)), a), values_of(a), 1e-9));
    check_gradients(
        [](const Tensor& x) {
          const auto [left, right] = linalg::qr(x);
          return matmul(square(left), square(right));
        },
        a);
    check_gradients(
        [](const Tensor& x) {
          const auto d = linalg::svd(x);
          return matmul(square(d.u) * d.s.unsqueeze(-2), square(d.vh));
        },
        a);
    // Finite differences need singular values that are far from 0.
    check_gradients([](const Tensor& x) { return linalg::pinv(x); },
                    matmul(u * (s + 0.5).unsqueeze(-2), vh));
  }
  // The nuclear norm's gradient needs no distinct values, nor a full rank.
  CHECK(close(gradient_of(linalg::svdvals, eye(2, {.device = device()})), {1, 0, 0, 1}, 1e-6));
  CHECK(
      all(isfinite(gradient_of(linalg::svdvals, ones({3, 2}, {.device = device()})))).item<bool>());
}

TEST_CASE("eigh") {
  for (const Shape& shape : {Shape{2, 4, 4}, {1, 1}, {3, 40, 40}, {150, 150}, {0, 2, 2}}) {
    const Tensor a = symmetric(noise(shape));
    const auto [values, vectors] = linalg::eigh(tril(a));
    CHECK(is_orthonormal(vectors));
    CHECK(close(matmul(a, vectors), values_of(vectors * values.unsqueeze(-2)), 1e-11));
    CHECK(close(linalg::eigvalsh(a), values_of(sort(values).values), 1e-11));
    check_gradients(
        [](const Tensor& x) {
          const auto d = linalg::eigh(symmetric(x));
          return square(d.vectors) * d.values.unsqueeze(-2);
        },
        a);
  }
}

TEST_CASE("systems on both sides of the size at which the CPU turns to LAPACK") {
  for (const auto& [n, columns] : {std::pair{10, 10}, {10, 11}, {11, 1}, {11, 2}}) {
    const Tensor a = lifted(noise({n, n})), b = noise({n, columns}, 2), one = eye(n, options_of(a));
    const auto check = [&](const Tensor& given, const Tensor& meant, const auto& solver) {
      CHECK(close(matmul(meant, solver(given, b)), values_of(b), 1e-12));
      CHECK(gradcheck(solver, {given, b}));
    };
    const Tensor shuffled = roll(a, 3, 0);  // so that every step has a pivot to find
    check(shuffled, shuffled, [](const Tensor& x, const Tensor& y) { return linalg::solve(x, y); });
    check(a, tril(a),
          [](const Tensor& x, const Tensor& y) { return linalg::solve_triangular(x, y); });
    check(a, triu(a, 1) + one, [](const Tensor& x, const Tensor& y) {
      return linalg::solve_triangular(x, y, {true, true});
    });
    check(a, (a + transposed(a)) / 2, [](const Tensor& x, const Tensor& y) {
      return linalg::cholesky_solve(linalg::cholesky((x + transposed(x)) / 2), y);
    });
    CHECK(close(linalg::det(roll(one * 2, 1, 0)), {n == 10 ? -1024.0 : 2048.0}));
    CHECK(throws([&] { linalg::solve(tril(a, -1), b); }, "singular"));
    CHECK(throws([&] { linalg::cholesky(-one); }, "not positive definite"));
  }
}

TEST_CASE("a pivot of 0 does not hide NaN from det on the CPU") {
  const Tensor a = make({0, 1, not_a_number, 1, 0, not_a_number, 0, 1}, {2, 2, 2}).to(Device());
  CHECK(close(linalg::det(a), {not_a_number, not_a_number}));
}

TEST_CASE("a long batch of tiny matrices is transposed whole") {
  const Tensor x = arange(int64_t{1001} * 15, device()).reshape({1001, 3, 5}).to(DType::float32);
  const Host wanted = Host::generate(
      {1001, 5, 3}, [](Index i) { return static_cast<double>(i[0] * 15 + i[2] * 5 + i[1]); });
  CHECK(close(transposed(x).contiguous(), wanted.values));
}

TEST_CASE("linalg names what is wrong with a matrix") {
  const Tensor flat = make({1, 2, 2, 4}, {2, 2}), b = make({1, 1}), bad = flat * not_a_number;
  CHECK(throws([&] { linalg::solve(flat, b); }, "linalg::solve: a matrix is singular"));
  CHECK(throws([&] { linalg::inv(flat); }, "linalg::inv: a matrix is singular"));
  CHECK(throws([&] { linalg::solve_triangular(flat - 1, b); }, "is singular"));
  CHECK(throws([&] { linalg::cholesky(flat - 2); }, "not positive definite"));
  CHECK(throws([&] { linalg::cholesky(bad); }, "not positive definite"));
  CHECK(throws([&] { linalg::cholesky(make({inf, 1, 1, 2}, {2, 2})); }, "not positive definite"));
  CHECK(throws([&] { linalg::eigh(bad); }, "NaN or infinity"));
  CHECK(throws([&] { linalg::pinv(bad); }, "NaN or infinity"));
  CHECK(throws([&] { linalg::det(noise({2, 3})); }, "[2, 3] is not a square matrix"));
  CHECK(throws([&] { linalg::solve(flat, noise({3})); }, "they need as many rows"));
}

TEST_CASE("a compiled Gaussian process has the plain one's gradient, also under Autocast") {
  const Tensor y = noise({6, 1}).to(DType::float32);
  const auto loss = [&](const Tensor& points) {
    const Tensor kernel = lifted(exp(-square(points - transposed(points))));
    const Autocast mixed;
    return sum(y * linalg::cholesky_solve(linalg::cholesky(kernel), y)) +
           linalg::slogdet(kernel).logabsdet + linalg::eigvalsh(kernel)[0] +
           linalg::svdvals(kernel)[0];
  };
  auto step = compile([&](const Tensor& points) { return gradient_of(loss, points); });
  for (const uint64_t seed : {2, 3, 4}) {
    const Tensor points = noise({6, 1}, seed);
    CHECK(close(step(points.to(DType::float32)), values_of(gradient_of(loss, points)), 1e-3));
  }
}

TEST_CASE("cross and kron") {
  check_op({[](const Tensor& a, const Tensor& b) { return cross(a, b); },
            [](const Hosts& x) {
              return Host::generate({2, 3}, [&](Index i) {
                const Index j = i.with(1, (i[1] + 1) % 3), k = i.with(1, (i[1] + 2) % 3);
                return x[0](j) * x[1](k) - x[0](k) * x[1](j);
              });
            },
            {{{2, 3}, {1, 3}}},
            -2,
            2,
            Takes::numbers});
  check_op({[](const Tensor& a, const Tensor& b) { return kron(a, b); },
            [](const Hosts& x) {
              return Host::generate(
                  {2, 12}, [&](Index i) { return x[0]({i[1] / 4}) * x[1]({i[0], i[1] % 4}); });
            },
            {{{3}, {2, 4}}}});
}

TEST_CASE("very many small matrices") {
  const Tensor tall = randn({40'000, 8, 3}, {.device = device()}),
               square = matmul(transposed(tall), tall);
  const Closeness tolerance{.rtol = 1e-3, .atol = 1e-3};
  const auto [values, vectors] = linalg::eigh(square);
  CHECK(allclose(matmul(square, vectors), vectors * values.unsqueeze(1), tolerance));
  const auto [u, s, vh] = linalg::svd(tall);
  CHECK(allclose(matmul(u * s.unsqueeze(1), vh), tall, tolerance));
  CHECK(allclose(s * s, values.flip(1), tolerance));
}

TEST_CASE("the pseudoinverse of a large matrix of low rank") {
  const int64_t size = on_cpu() ? 200 : 1500;
  const Tensor thin = randn({size, 20}, {.device = device()}), a = matmul(thin, transposed(thin));
  CHECK(close(trace(matmul(a, linalg::pinv(a))), {20}, 1e-3));
}

TEST_CASE("one matrix solves a batch") {
  const Tensor a = lifted(noise({4, 4})), b = noise({2, 3, 4, 5});
  CHECK(close(matmul(a, linalg::solve(a, b)), values_of(b), 1e-12));
  CHECK(close(matmul(a, linalg::lstsq(a, b)), values_of(b), 1e-12));
}
