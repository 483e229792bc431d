#pragma once

#include <functional>
#include <optional>
#include <reel/core/dispatch/calls/general.hpp>

namespace reel::compiler {

/// Whether anything will read that output, or that sum.
using Wanted = std::function<bool(const Array&)>;

inline bool always(const Array& /*unused*/) { return true; }

/// A program under construction, in which no step appears twice. It may hold two `Program`s, since
/// `finish` keeps only what the results need.
class Draft {
 public:
  /// What it loads from an earlier output is taken from that output's step.
  void append(const call::Fused& part);

  // These return the number of a step.
  uint8_t add(Program::Step step);
  uint8_t load(const Array& x);
  uint8_t gather(const Array& x, uint8_t offset);
  uint8_t constant(uint64_t bits, DType type);

  void write(const Array& output, uint8_t step);
  /// None if the program would be too long.
  std::optional<call::Fused> finish(const Wanted& wanted = always);

 private:
  struct Result {
    Array array;
    uint8_t step;
  };

  uint8_t input(const Array& x);

  std::vector<Program::Step> steps_;
  std::vector<uint64_t> constants_;
  std::vector<Array> inputs_;
  std::vector<Result> outputs_, sums_;
};

/// Whether a step's value is the same after it has been stored.
bool is_exact(const Program::Step& step);

}  // namespace reel::compiler
