// Cross-entropy, bound by bytes. A warp takes a short row and a block a long one. The forward reads
// it once: each thread keeps its sum of exponentials relative to the largest logit that it has
// seen.
#include <cfloat>
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/cuda/runtime/packs.cuh>
#include <reel/backends/shared/cross_entropy.hpp>

namespace reel::cuda {
namespace {

constexpr int64_t longest_for_warp = 2048;

// Logits of 16 bits come too quickly for the exact one, and have far larger errors.
template <class P>
__device__ float exponential(float x) {
  return P::size == 8 ? __expf(x) : expf(x);
}

// Past the last class it has -inf.
template <class P>
__device__ P load_logits(const CrossEntropyRows& rows, const void* logits, int64_t row, int64_t p) {
  P x = P::load(logits, row * (rows.step / P::size) + p);
  if ((p + 1) * P::size > rows.classes) {
    for (int i = 0; i < P::size; ++i) x.at[i] = i < rows.classes % P::size ? x.at[i] : -INFINITY;
  }
  return x;
}

template <class P, class Team>
__global__ void score(CrossEntropyRows rows, const void* logits, FaultSink faults) {
  await_turn();
  const int64_t row = Team::index();
  if (row >= rows.rows) return;
  if (!rows.counts(row)) {
    if (Team::rank() == 0) report(faults, rows.skip(row));
    return;
  }
  const int64_t packs = ceil_div(rows.classes, P::size);
  float own_peak = -FLT_MAX;
  float own_total = 0;
#pragma unroll 2
  for (int64_t p = Team::rank(); p < packs; p += Team::size()) {
    const P x = load_logits<P>(rows, logits, row, p);
    const float before = own_peak;
    for (const float value : x.at) own_peak = fmaxf(own_peak, value);
    own_total *= expf(before - own_peak);
    for (const float value : x.at) own_total += exponential<P>(value - own_peak);
  }
  const float peak = Team::max(own_peak);
  const float total = Team::sum(own_total * expf(own_peak - peak));
  float gaps = 0;
  float all = 0;
  if (rows.spread != 0) {
    for (int64_t p = Team::rank(); p < packs; p += Team::size()) {
      const P x = load_logits<P>(rows, logits, row, p);
      for (int i = 0; i < P::size && p * P::size + i < rows.classes; ++i) {
        gaps += rows.weight(p * P::size + i) * (peak - x.at[i]);
        all += rows.weight(p * P::size + i);
      }
    }
    gaps = Team::sum(gaps);
    all = Team::sum(all);
  }
  if (Team::rank() != 0) return;
  rows.finish(row, P::Single::load(logits, row * rows.step + rows.targets[row]).at[0], peak, total,
              gaps, all);
}

template <class P, class Team>
__global__ void differentiate(CrossEntropyRows rows, const void* logits, const float* upstreams,
                              int64_t upstream_step, void* out) {
  await_turn();
  const int64_t row = Team::index();
  if (row >= rows.rows) return;
  const int64_t packs = ceil_div(rows.classes, P::size);
  const float upstream = upstreams[row * upstream_step];
  if (!rows.counts(row) || upstream == 0) {
    for (int64_t p = Team::rank(); p < packs; p += Team::size())
      P{}.store(out, row * (rows.step / P::size) + p);
    return;
  }
  const float peak = rows.saved[row].peak;
  const float scale = upstream * rows.saved[row].scale;
  const float own = upstream * rows.sharp * rows.weights[row];
  const int64_t target = rows.targets[row];
#pragma unroll 2
  for (int64_t p = Team::rank(); p < packs; p += Team::size()) {
    P x = load_logits<P>(rows, logits, row, p);
    const int place = p == target / P::size ? static_cast<int>(target % P::size) : -1;
    for (int i = 0; i < P::size; ++i)
      x.at[i] = scale * exponential<P>(x.at[i] - peak) - (i == place ? own : 0);
    for (int i = 0; i < P::size && rows.spread != 0 && p * P::size + i < rows.classes; ++i) {
      x.at[i] -= upstream * rows.spread * rows.weight(p * P::size + i);
    }
    x.store(out, row * (rows.step / P::size) + p);
  }
}

int64_t threads_for(const CrossEntropyRows& rows) {
  return rows.rows * (rows.classes <= longest_for_warp ? warp_size : block_threads);
}

void run_score(const call::CrossEntropy& call) {
  const Context& gpu = context(call.logits.device());
  const CrossEntropyRows rows(call);
  with_pack(rows.step, {&call.logits}, [&](auto pack) {
    using P = decltype(pack);
    launch_each(gpu, rows.classes <= longest_for_warp ? score<P, Warp> : score<P, Block>,
                threads_for(rows), rows, call.logits.data(), fault_sink(gpu));
  });
}

void run_gradient(const call::CrossEntropyGradient& call) {
  const CrossEntropyRows rows(call.forward);
  with_pack(rows.step, {&call.forward.logits, &call.out}, [&](auto pack) {
    using P = decltype(pack);
    launch_each(context(call.out.device()),
                rows.classes <= longest_for_warp ? differentiate<P, Warp> : differentiate<P, Block>,
                threads_for(rows), rows, call.forward.logits.data(), call.upstream.data<float>(),
                call.upstream.stride(0), call.out.data());
  });
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::CrossEntropy>() = {run_score, [](const call::CrossEntropy& call) {
                                         return unless(is_narrow_float(call.logits),
                                                       "it is float64");
                                       }};
  table.entry<call::CrossEntropyGradient>().run = run_gradient;
});

}  // namespace reel::cuda
