// Factorisations and substitutions, by cuSOLVER and cuBLAS. Many small matrices go through their
// batched routines, and large ones one at a time.
#include <cusolverDn.h>

#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/shared/library.hpp>

namespace reel::cuda {
namespace {

template <class Status>
void ensure(Status status) {
  if (status != Status{})
    fail("linalg: NVIDIA's library failed with status ", static_cast<int>(status));
}

struct Handles {
  Library blas_library{message("libcublas.so.", CUBLAS_VER_MAJOR), "linalg needs cuBLAS on a GPU"};
  Library library{message("libcusolver.so.", CUSOLVER_VER_MAJOR), "linalg needs cuSOLVER on a GPU"};
  cublasHandle_t blas = nullptr;
  cusolverDnHandle_t solver = nullptr;
  cusolverDnParams_t settings = nullptr;
  gesvdjInfo_t jacobi = nullptr;

  explicit Handles(cudaStream_t stream) {
    ensure(REEL_FIND(blas_library, cublasCreate)(&blas));
    ensure(REEL_FIND(blas_library, cublasSetStream)(blas, stream));
    ensure(REEL_FIND(library, cusolverDnCreate)(&solver));
    ensure(REEL_FIND(library, cusolverDnSetStream)(solver, stream));
    ensure(REEL_FIND(library, cusolverDnCreateParams)(&settings));
    ensure(REEL_FIND(library, cusolverDnCreateGesvdjInfo)(&jacobi));
    ensure(REEL_FIND(library, cusolverDnXgesvdjSetMaxSweeps)(jacobi, 400));
  }
};

struct Shared {
  std::mutex mutex;
  std::unique_ptr<Handles> handles;
};

// Calls the routine for T.
#define REEL_BY_TYPE(library, narrow, wide, ...)     \
  if constexpr (sizeof(T) == 4) {                    \
    ensure(REEL_FIND(library, narrow)(__VA_ARGS__)); \
  } else {                                           \
    ensure(REEL_FIND(library, wide)(__VA_ARGS__));   \
  }
#define REEL_SOLVER(name, ...) \
  REEL_BY_TYPE(h_.library, cusolverDnS##name, cusolverDnD##name, h_.solver, __VA_ARGS__)
#define REEL_BLAS(name, ...) \
  REEL_BY_TYPE(h_.blas_library, cublasS##name, cublasD##name, h_.blas, __VA_ARGS__)

template <class T>
__global__ void list_matrices(T** list, T* first, int64_t step, int64_t count) {
  await_turn();
  if (thread_index() < count) list[thread_index()] = first + thread_index() * step;
}

// A thread reflects one column of the identity. cuSOLVER would take a call for each matrix.
template <class T>
__global__ void form_q(T* q, const T* reflections, const T* scales, int m, int n, int64_t columns) {
  await_turn();
  if (thread_index() >= columns) return;
  const int64_t j = thread_index() % n, first = thread_index() - j;
  T* column = q + thread_index() * m;
  for (int i = 0; i < m; ++i) column[i] = i == j ? 1 : 0;
  for (int64_t r = j; r >= 0; --r) {
    const T* v = reflections + (first + r) * m;  // its element r counts as 1
    T dot = column[r];
    for (int64_t i = r + 1; i < m; ++i) dot += v[i] * column[i];
    dot *= scales[first + r];
    column[r] -= dot;
    for (int64_t i = r + 1; i < m; ++i) column[i] -= dot * v[i];
  }
}

template <class T>
T* item(const Array& x, int64_t i) {
  return x.defined() ? x.data<T>() + i * (x.numel() / x.size(0)) : nullptr;
}

// One call. Its scratch memory is free again for whatever follows it on the stream.
template <class T>
class Solver {
 public:
  Solver(const Handles& handles, const Array& a)
      : h_(handles), a_(a), count_(size(a, 0)), m_(size(a, 2)), n_(size(a, 1)) {}

  void run(const call::Factorisation& call) {
    using Kind = call::Factorisation::Kind;
    int* status = call.status.data<int>();
    if (call.kind == Kind::cholesky) return cholesky(status);
    if (call.kind == Kind::lu) return lu(call.values, status);
    if (call.kind == Kind::eigh) return eigh(call, status);
    if (call.kind == Kind::svd) return svd(call, status);
    if (m_ <= 256 && count_ >= std::max(2, m_ / 16)) return many_small_qr(call);
    const int k = size(call.values, 1);
    int words = 0;
    if (call.kind == Kind::qr) {
      REEL_SOLVER(geqrf_bufferSize, m_, n_, a(0), m_, &words)
    } else {
      REEL_SOLVER(orgqr_bufferSize, m_, n_, k, a(0), m_, item<T>(call.values, 0), &words)
    }
    T* work = scratch<T>(words);
    for (int i = 0; i < count_; ++i) {
      if (call.kind == Kind::qr) {
        REEL_SOLVER(geqrf, m_, n_, a(i), m_, item<T>(call.values, i), work, words, status + i)
      } else {
        REEL_SOLVER(orgqr, m_, n_, k, a(i), m_, item<T>(call.values, i), work, words, status + i)
      }
    }
  }

  void run(const call::Substitution& call) {
    using Kind = call::Substitution::Kind;
    const cublasOperation_t form = call.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    const auto part = call.kind == Kind::upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
    const auto diagonal = call.has_unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    const int columns = size(call.b, 1);
    const T one = 1;
    if (is_batched() && call.kind == Kind::lu) {
      int status = 0;
      REEL_BLAS(getrsBatched, form, n_, columns, listed(a_), n_, call.pivots.data<int>(),
                listed(call.b), n_, &status, count_)
    } else if (is_batched()) {
      REEL_BLAS(trsmBatched, CUBLAS_SIDE_LEFT, part, form, diagonal, n_, columns, &one, listed(a_),
                n_, listed(call.b), n_, count_)
    } else {
      int* status = scratch<int>(1);
      for (int i = 0; i < count_; ++i) {
        T* b = item<T>(call.b, i);
        if (call.kind == Kind::lu) {
          REEL_SOLVER(getrs, form, n_, columns, a(i), n_, item<int>(call.pivots, i), b, n_, status)
        } else {
          REEL_BLAS(trsm, CUBLAS_SIDE_LEFT, part, form, diagonal, n_, columns, &one, a(i), n_, b,
                    n_)
        }
      }
    }
  }

 private:
  static int size(const Array& x, int axis) { return static_cast<int>(x.size(axis)); }
  T* a(int i) const { return item<T>(a_, i); }
  bool is_batched() const { return count_ > 1 && n_ <= 128 * count_; }

  template <class Item>
  Item* scratch(int64_t count) {
    const int64_t bytes =
        std::max<int64_t>(count, 1) * int64_t{sizeof(Item)};  // NOLINT(*-sizeof-*)
    return reinterpret_cast<Item*>(
        kept_.emplace_back(std::make_unique<Buffer>(a_.device(), bytes))->data());
  }

  T** listed(const Array& x) {
    T** list = scratch<T*>(count_);
    launch_each(context(x.device()), list_matrices<T>, count_, list, x.data<T>(),
                x.numel() / count_, int64_t{count_});
    return list;
  }

  void cholesky(int* status) {
    if (is_batched()) {
      REEL_SOLVER(potrfBatched, CUBLAS_FILL_MODE_LOWER, n_, listed(a_), n_, status, count_)
      return;
    }
    int words = 0;
    REEL_SOLVER(potrf_bufferSize, CUBLAS_FILL_MODE_LOWER, n_, a(0), n_, &words)
    T* work = scratch<T>(words);
    for (int i = 0; i < count_; ++i) {
      REEL_SOLVER(potrf, CUBLAS_FILL_MODE_LOWER, n_, a(i), n_, work, words, status + i)
    }
  }

  void lu(const Array& pivots, int* status) {
    if (is_batched() && n_ <= 16 * count_) {
      REEL_BLAS(getrfBatched, n_, listed(a_), n_, pivots.data<int>(), status, count_)
      return;
    }
    int words = 0;
    REEL_SOLVER(getrf_bufferSize, n_, n_, a(0), n_, &words)
    T* work = scratch<T>(words);
    for (int i = 0; i < count_; ++i) {
      REEL_SOLVER(getrf, n_, n_, a(i), n_, work, item<int>(pivots, i), status + i)
    }
  }

  void many_small_qr(const call::Factorisation& call) {
    if (call.kind == call::Factorisation::Kind::qr) {
      int status = 0;
      REEL_BLAS(geqrfBatched, m_, n_, listed(a_), m_, listed(call.values), &status, count_)
      return;
    }
    const Array reflections = a_.clone();
    const int64_t columns = int64_t{count_} * n_;
    launch_each(context(a_.device()), form_q<T>, columns, a(0), reflections.data<const T>(),
                call.values.data<const T>(), m_, n_, columns);
  }

  void eigh(const call::Factorisation& call, int* status) {
    const cudaDataType type = sizeof(T) == 4 ? CUDA_R_32F : CUDA_R_64F;
    const auto job = call.wants_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
    constexpr int most = 8192;  // it refuses much larger batches
    for (int first = 0; first < count_; first += most) {
      const auto with = [&](auto routine, auto... rest) {
        ensure(routine(h_.solver, h_.settings, job, CUBLAS_FILL_MODE_UPPER, n_, type, a(first), n_,
                       type, item<T>(call.values, first), type, rest...,
                       std::min(most, count_ - first)));
      };
      size_t on_device = 0, on_host = 0;
      with(REEL_FIND(h_.library, cusolverDnXsyevBatched_bufferSize), &on_device, &on_host);
      std::vector<std::byte> host(on_host);
      kept_.clear();
      with(REEL_FIND(h_.library, cusolverDnXsyevBatched),
           scratch<std::byte>(static_cast<int64_t>(on_device)), on_device, host.data(), on_host,
           status + first);
      if (on_host > 0) check(cudaStreamSynchronize(context(a_.device()).stream), "finish its work");
    }
  }

  // Jacobi's method. It wants room for the vectors even where it does not find them.
  void svd(const call::Factorisation& call, int* status) {
    const auto job = call.wants_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
    T* s = call.values.data<T>();
    T* u = call.wants_vectors ? call.left.data<T>() : scratch<T>(a_.numel());
    T* v = call.wants_vectors ? call.right.data<T>() : scratch<T>(a_.numel());
    int words = 0;
    if (n_ <= 32) {
      REEL_SOLVER(gesvdjBatched_bufferSize, job, n_, n_, a(0), n_, s, u, n_, v, n_, &words,
                  h_.jacobi, count_)
      REEL_SOLVER(gesvdjBatched, job, n_, n_, a(0), n_, s, u, n_, v, n_, scratch<T>(words), words,
                  status, h_.jacobi, count_)
      return;
    }
    REEL_SOLVER(gesvdj_bufferSize, job, 1, n_, n_, a(0), n_, s, u, n_, v, n_, &words, h_.jacobi)
    T* work = scratch<T>(words);
    for (int i = 0; i < count_; ++i) {
      const int64_t first = int64_t{i} * n_;
      REEL_SOLVER(gesvdj, job, 1, n_, n_, a(i), n_, s + first, u + first * n_, n_, v + first * n_,
                  n_, work, words, status + i, h_.jacobi)
    }
  }

  const Handles& h_;
  const Array& a_;
  int count_, m_, n_;
  std::vector<std::unique_ptr<Buffer>> kept_;
};

template <class Call>
void run(const Call& call) {
  const Context& gpu = context(call.a.device());
  auto& shared = for_device<Shared>(call.a.device());
  const std::lock_guard lock(shared.mutex);
  if (!shared.handles) shared.handles = std::make_unique<Handles>(gpu.stream);
  if (call.a.dtype() == DType::float32) return Solver<float>(*shared.handles, call.a).run(call);
  Solver<double>(*shared.handles, call.a).run(call);
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Factorisation>().run = run;
  table.entry<call::Substitution>().run = run;
});

}  // namespace reel::cuda
