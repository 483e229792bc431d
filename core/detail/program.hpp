#pragma once

#include <array>
#include <cstdint>
#include <reel/core/detail/scalar.hpp>

namespace reel {

/// What `map` does to each element: a list of steps, each computed from earlier ones. It is plain
/// data, so a GPU kernel can take it as an argument.
///
/// A step's value is held in `lane_of(type)`. It is rounded or wrapped to a narrower `type` only
/// by a `cast` step, or when it is stored.
struct Program {
  static constexpr int max_steps = 96;
  static constexpr int max_constants = 24;
  static constexpr int max_operands = 20;

  struct Step {
    Scalar op;
    DType type;
    // Earlier steps; but for `load` and `gather`, `a` is an input, and for `constant`, a constant.
    // A unary step has `b == a`. A `where` is `c ? a : b`.
    uint8_t a, b, c;

    constexpr bool reads_input() const { return op == Scalar::load || op == Scalar::gather; }
    /// Calls `f` on each field that names an earlier step.
    template <class F>
    constexpr void for_arguments(F f) {
      if (op == Scalar::load || op == Scalar::constant || op == Scalar::position) return;
      if (op != Scalar::gather) f(a);
      f(b);
      if (op == Scalar::where) f(c);
    }
  };

  uint64_t constants[max_constants];
  Step steps[max_steps];
  uint8_t results[max_operands];  // the step that each output stores
  uint8_t step_count = 0;
  uint8_t constant_count = 0;
  uint8_t input_count = 0;
  uint8_t output_count = 0;

  constexpr bool has(Scalar op) const {
    for (int i = 0; i < step_count; ++i) {
      if (steps[i].op == op) return true;
    }
    return false;
  }

  /// For each step, whether it has one value a row, given whether each input has.
  template <class IsRepeated>
  std::array<bool, max_steps> per_row(IsRepeated is_repeated) const {
    std::array<bool, max_steps> is{};
    for (int i = 0; i < step_count; ++i) {
      Step step = steps[i];
      is[i] = step.reads_input() ? step.op == Scalar::load && is_repeated(step.a)
                                 : step.op != Scalar::position && step.op != Scalar::uniform;
      if (step.op != Scalar::row_total)
        step.for_arguments([&](uint8_t k) { is[i] = is[i] && is[k]; });
    }
    return is;
  }
};

struct ScalarInfo {
  const char* name;
  int arguments;
  scalar::Domain domain;
};

/// For the operations in `REEL_SCALARS`.
inline const ScalarInfo& info_of(Scalar op) {
#define REEL_INFO(name, arguments, domain, value) {#name, arguments, scalar::Domain::domain},
  static constexpr ScalarInfo infos[] = {REEL_SCALARS(REEL_INFO)};
#undef REEL_INFO
  return infos[static_cast<int>(op)];
}

}  // namespace reel
