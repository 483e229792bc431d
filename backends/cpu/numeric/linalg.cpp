// LAPACK, with a matrix of the batch on each thread. A single large matrix gets the library's own
// threads.
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <reel/backends/cpu/numeric/small_linalg.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/library.hpp>
#include <vector>

namespace reel::cpu {
namespace {

// Fortran takes each argument by address, and after them the length of each letter.
template <class T, class... Arguments>
void lapack(const char* routine, Arguments... arguments) {
  static const Library library("liblapack.so.3",
                               "linalg needs LAPACK, such as Debian's libopenblas0-openmp");
  const auto address = []<class A>(A& argument) -> const void* {
    if constexpr (std::is_pointer_v<A>) {
      return argument;
    } else {
      return &argument;
    }
  };
  constexpr size_t one = 1;
  using Routine = void(decltype(address(arguments))..., size_t, size_t, size_t, size_t);
  library.find<Routine>(message(sizeof(T) == 4 ? "s" : "d", routine, "_"))(address(arguments)...,
                                                                           one, one, one, one);
}

// `run(work, its size)` is first asked for that size.
template <class T, class Run>
void with_work(Run run) {
  T wanted = 0;
  run(&wanted, -1);
  std::vector<T> work(static_cast<size_t>(std::nextafter(wanted, T(INFINITY))) + 1);
  run(work.data(), static_cast<int>(work.size()));
}

// Keeps the library to the calling thread.
class NoMoreThreads {
 public:
  NoMoreThreads() { omp_set_num_threads(1); }
  NoMoreThreads(const NoMoreThreads&) = delete;
  NoMoreThreads& operator=(const NoMoreThreads&) = delete;
  ~NoMoreThreads() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

// OpenBLAS shares even short products among threads, which can double the time. A reflection is
// such a product for each column.
bool gains_from_threads(const call::Factorisation& call) {
  using Kind = call::Factorisation::Kind;
  const int64_t side = call.kind == Kind::cholesky || call.kind == Kind::lu ? 256 : 1024;
  return call.a.size(1) * call.a.size(2) >= side * side;
}

template <class T>
T* item(const Array& x, int64_t i) {
  return x.defined() ? x.data<T>() + i * x.strides()[0] : nullptr;
}

template <class T>
void factorise_one(const call::Factorisation& call, int64_t i) {
  using Kind = call::Factorisation::Kind;
  const auto m = static_cast<int>(call.a.size(2)), n = static_cast<int>(call.a.size(1));
  T* a = item<T>(call.a, i);
  int* status = item<int>(call.status, i);
  if (m == n && n <= most_small_side && (call.kind == Kind::cholesky || call.kind == Kind::lu)) {
    const SmallMatrix<T> small{a, n};
    *status = call.kind == Kind::lu ? small.lu(item<int>(call.values, i)) : small.cholesky();
    return;
  }
  std::optional<NoMoreThreads> alone;
  if (!gains_from_threads(call)) alone.emplace();
  if (call.kind == Kind::cholesky) return lapack<T>("potrf", 'L', n, a, n, status);
  if (call.kind == Kind::lu)
    return lapack<T>("getrf", m, n, a, m, item<int>(call.values, i), status);
  T *values = item<T>(call.values, i), *u = item<T>(call.left, i), *v = item<T>(call.right, i);
  std::vector<int> integers(8 * int64_t{n});
  with_work<T>([&](T* work, int size) {
    if (call.kind == Kind::qr) lapack<T>("geqrf", m, n, a, m, values, work, size, status);
    if (call.kind == Kind::form_q)
      lapack<T>("orgqr", m, n, static_cast<int>(call.values.size(1)), a, m, values, work, size,
                status);
    if (call.kind == Kind::eigh)
      lapack<T>("syevd", call.wants_vectors ? 'V' : 'N', 'U', n, a, n, values, work, size,
                integers.data(), 8 * n, status);
    if (call.kind == Kind::svd)
      lapack<T>("gesdd", call.wants_vectors ? 'S' : 'N', n, n, a, n, values, u, n, v, n, work, size,
                integers.data(), status);
  });
  for (int64_t row = 0; row < n && v != nullptr; ++row) {  // which LAPACK gives transposed
    for (int64_t column = 0; column < row; ++column)
      std::swap(v[row * n + column], v[column * n + row]);
  }
}

template <class T>
void substitute_one(const call::Substitution& call, int64_t i) {
  using Kind = call::Substitution::Kind;
  const auto n = static_cast<int>(call.b.size(2)), columns = static_cast<int>(call.b.size(1));
  const char form = call.transposed ? 'T' : 'N';
  T *a = item<T>(call.a, i), *b = item<T>(call.b, i);
  int* pivots = item<int>(call.pivots, i);
  if (n <= most_small_side && columns <= most_small_side) {
    for (int k = 0; k < columns; ++k) SmallMatrix<T>{a, n}.substitute(call, pivots, b + k * n);
    return;
  }
  int status = 0;
  if (call.kind == Kind::lu)
    return lapack<T>("getrs", form, n, columns, a, n, pivots, b, n, &status);
  const char part = call.kind == Kind::upper ? 'U' : 'L', unit = call.has_unit_diagonal ? 'U' : 'N';
  if (columns == 1) return lapack<T>("trsv", part, form, unit, n, a, n, b, 1);
  lapack<T>("trsm", 'L', part, form, unit, n, columns, T(1), a, n, b, n);
}

template <class Call, auto narrow, auto wide>
void run(const Call& call) {
  const auto one = call.a.dtype() == DType::float32 ? narrow : wide;
  parallel_for(call.a.size(0), call.a.size(1) * call.a.size(2), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) one(call, i);
  });
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Factorisation>().run =
      run<call::Factorisation, factorise_one<float>, factorise_one<double>>;
  table.entry<call::Substitution>().run =
      run<call::Substitution, substitute_one<float>, substitute_one<double>>;
});

}  // namespace reel::cpu
