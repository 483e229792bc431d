#include <reel/backends/cuda/neural/matmul_plain.hpp>
#include <reel/backends/cuda/runtime/kernel.cuh>

namespace reel::cuda {
namespace {

template <class T>
struct Matrices {
  Matrices() = default;
  explicit Matrices(const Array& x)
      : data(x.data<T>()), batch(x.stride(0)), row(x.stride(1)), column(x.stride(2)) {}

  __device__ T& at(int64_t matrix, int64_t i, int64_t j) const {
    return data[matrix * batch + i * row + j * column];
  }

  T* data = nullptr;
  int64_t batch = 0, row = 0, column = 0;
};

template <class In, class Out>
struct Work {
  Matrices<In> a, b;
  const In* bias;
  Matrices<Out> addend, out;
  int64_t count, m, k, n;
  bool relu;
};

template <class In, class Out>
__global__ void multiply_each(const __grid_constant__ Work<In, Out> work) {
  using Sum = std::conditional_t<std::is_same_v<In, double>, double, float>;
  await_turn();
  const int64_t at = thread_index();
  if (at >= work.count) return;
  const int64_t matrix = at / work.n / work.m, i = at / work.n % work.m, j = at % work.n;
  Sum sum = 0;
  for (int64_t l = 0; l < work.k; ++l)
    sum += static_cast<Sum>(work.a.at(matrix, i, l)) * static_cast<Sum>(work.b.at(matrix, l, j));
  if (work.bias != nullptr) sum += static_cast<Sum>(work.bias[j]);
  if (work.addend.data != nullptr) sum += static_cast<Sum>(work.addend.at(matrix, i, j));
  work.out.at(matrix, i, j) = static_cast<Out>(work.relu && sum < 0 ? 0 : sum);
}

template <class In, class Out = In>
void multiply_as(const call::Matmul& call) {
  const Work<In, Out> work{Matrices<In>(call.a),
                           Matrices<In>(call.b),
                           call.bias.defined() ? call.bias.data<In>() : nullptr,
                           call.addend.defined() ? Matrices<Out>(call.addend) : Matrices<Out>(),
                           Matrices<Out>(call.out),
                           call.out.numel(),
                           call.a.size(1),
                           call.a.size(2),
                           call.b.size(2),
                           call.relu};
  launch_each(context(call.a.device()), multiply_each<In, Out>, work.count, work);
}

}  // namespace

void multiply_plainly(const call::Matmul& call) {
  switch (call.a.dtype()) {
    case DType::float64:
      return multiply_as<double>(call);
    case DType::bfloat16:
      return call.wide ? multiply_as<BFloat16, float>(call) : multiply_as<BFloat16>(call);
    case DType::float16:
      return call.wide ? multiply_as<Float16, float>(call) : multiply_as<Float16>(call);
    default:
      return multiply_as<float>(call);
  }
}

}  // namespace reel::cuda
