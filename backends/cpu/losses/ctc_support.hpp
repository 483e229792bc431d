// What the CPU's CTC kernels share.
#pragma once

#include <reel/backends/cpu/codegen/lanes.hpp>
#include <reel/backends/cpu/neural/softmax_exp.hpp>
#include <reel/backends/cpu/runtime/prefetch.hpp>
#include <reel/backends/shared/ctc_problem.hpp>

namespace reel::cpu {

/// The team (see ctc_wide.hpp) of one thread.
struct OneThread {
  static constexpr int rank() { return 0; }
  static constexpr int size() { return 1; }
  static void sync() {}
};

/// Throws the first bad length or label.
inline void check_targets(const ctc::Problem& problem) {
  const auto check = [](const Fault& fault) {
    if (fault.kind != Fault::Kind::none) throw_fault(fault);
  };
  for (int n = 0; n < problem.samples; ++n) {
    check(problem.length_fault(n));
    const int labels = problem.extent(n).labels;
    for (int i = 0; i < labels; ++i) check(problem.label_fault(n, i));
  }
}

/// A frame's scores as contiguous float32: where they lie, or else converted into `spare`.
inline const float* frame_scores(const ctc::Problem& problem, int t, int n, float* spare) {
  const std::byte* row = static_cast<const std::byte*>(problem.scores) +
                         problem.row_offset(t, n) * size_of(problem.type);
  if (problem.type == DType::float32 && problem.class_stride == 1) {
    return reinterpret_cast<const float*>(row);
  }
  lanes()[problem.type].load(spare, row, {1, problem.classes, 0, problem.class_stride});
  return spare;
}

[[gnu::always_inline]] inline void prefetch_scores(const ctc::Problem& problem, int t, int n) {
  const int64_t size = size_of(problem.type);
  prefetch_row(static_cast<const std::byte*>(problem.scores) + problem.row_offset(t, n) * size,
               problem.classes * size);
}

}  // namespace reel::cpu
