// Small kernels that are written once. The files that include this are compiled for each library:
// by the host's compiler for the CPU, and by nvcc for a GPU.
#pragma once

#include <reel/python/native/job.hpp>

#ifdef __CUDACC__
#include <reel/backends/cuda/runtime/kernel.cuh>
#define REEL_BODY __device__
#else
#include <reel/backends/cpu/runtime/parallel.hpp>
#define REEL_BODY
#endif

namespace reel::python {

#ifdef __CUDACC__

class Faults {
 public:
  explicit Faults(const Job& job) : sink_(cuda::context(job.device).faults) {}
  __device__ void report(const Fault& fault) const { cuda::report(sink_, fault); }
  __device__ bool any() const { return *sink_.flag != 0; }

 private:
  cuda::FaultSink sink_;
};

template <class Body>
__global__ void run_each(int64_t count, const Body body) {
  cuda::await_turn();
  if (cuda::thread_index() < count) body(cuda::thread_index());
}

/// Calls `body(i)` on the job's device, for i in [0, count).
template <class Body>
void each(const Job& job, int64_t count, const Body& body) {
  if (!job.is_measuring())
    cuda::launch_each(cuda::context(job.device), run_each<Body>, count, count, body);
}

#else

struct Faults {
  explicit Faults(const Job& /*job*/) {}
  static void report(const Fault& fault) {
    if (fault.kind != Fault::Kind::none) throw_fault(fault);
  }
  static bool any() { return false; }
};

template <class Body>
void each(const Job& job, int64_t count, const Body& body) {
  if (job.is_measuring()) return;
  cpu::parallel_for(count, 8, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

#endif

/// Writes `sign * totals` to the float32 `losses`, as the options ask for them.
inline void write_losses(const Job& job, const Array& losses, const Array& totals, double sign) {
  auto* to = losses.data<float>();
  const auto* from = totals.data<double>();
  const bool zero_infinity = job.options.zero_infinity != 0;
  const Faults faults(job);
  each(job, losses.numel(), [=] REEL_BODY(int64_t n) {
    const auto loss = static_cast<float>(0 + sign * from[n]);
    to[n] = faults.any() ? NAN : (zero_infinity && loss == INFINITY ? 0 : loss);
  });
}

}  // namespace reel::python
