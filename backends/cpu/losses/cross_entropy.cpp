// Cross-entropy, bound by its exponentials. The forward reads a row from memory once, and keeps two
// numbers for it; the backward reads it again.
#include <algorithm>
#include <reel/backends/cpu/neural/softmax_exp.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/cross_entropy.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/support.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/losses/cross_entropy.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t piece = 1024;

void score_row(const CrossEntropyRows& rows, int64_t row, const float* x) {
  const float peak = max_of(x, rows.classes);
  float total = peak - peak;  // NOLINT(misc-redundant-expression): NaN unless the peak is finite
  float gaps = 0;
  float all = 0;
  float terms[piece];
  for (int64_t first = 0; first < rows.classes; first += piece) {
    const int64_t count = std::min(piece, rows.classes - first);
    for (int64_t i = 0; i < count; ++i) terms[i] = softmax_exp(x[first + i] - peak);
    total += sum_of(terms, count);
    if (rows.spread == 0) continue;
    for (int64_t i = 0; i < count; ++i) terms[i] = peak - x[first + i];
    const float* weights = rows.class_weights;
    gaps += weights != nullptr ? dot(terms, weights + first, count) : sum_of(terms, count);
    all += weights != nullptr ? sum_of(weights + first, count) : static_cast<float>(count);
  }
  rows.finish(row, x[rows.targets[row]], peak, total, gaps, all);
}

void score(const call::CrossEntropy& call) {
  const CrossEntropyRows rows(call);
  parallel_for(rows.rows, 2 * rows.classes, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      if (rows.counts(row)) {
        score_row(rows, row, call.logits.data<float>() + row * rows.step);
      } else if (const Fault fault = rows.skip(row); fault.kind != Fault::Kind::none) {
        throw_fault(fault);
      }
    }
  });
}

void differentiate_row(const CrossEntropyRows& rows, int64_t row, float upstream, const float* x,
                       float* out) {
  const int64_t classes = rows.classes;
  const float peak = rows.saved[row].peak;
  const float scale = upstream * rows.saved[row].scale;
  const float spread = upstream * rows.spread;
  REEL_INDEPENDENT
  for (int64_t c = 0; c < classes; ++c) out[c] = scale * softmax_exp(x[c] - peak);
  for (int64_t c = 0; c < classes && spread != 0; ++c) out[c] -= spread * rows.weight(c);
  out[rows.targets[row]] -= upstream * rows.sharp * rows.weights[row];
}

void differentiate(const call::CrossEntropyGradient& call) {
  const CrossEntropyRows rows(call.forward);
  const int64_t step = call.upstream.stride(0);
  parallel_for(rows.rows, 2 * rows.classes, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      float* out = call.out.data<float>() + row * rows.step;
      const float upstream = call.upstream.data<float>()[row * step];
      if (rows.counts(row) && upstream != 0) {
        differentiate_row(rows, row, upstream, call.forward.logits.data<float>() + row * rows.step,
                          out);
      } else {
        std::fill_n(out, rows.classes, 0.F);
      }
    }
  });
}

void install(Table& table) {
  table.entry<call::CrossEntropy>() = {
      score, [](const call::CrossEntropy& call) { return unless_float32(call.logits); }};
  table.entry<call::CrossEntropyGradient>().run = differentiate;
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
