#pragma once

#include <reel/backends/cuda/codegen/map_arguments.hpp>
#include <reel/backends/cuda/runtime/context.hpp>
#include <reel/core/dispatch/calls/general.hpp>
#include <reel/core/dispatch/layout.hpp>
#include <span>
#include <string>

namespace reel::cuda {

static_assert(MapArguments::max_rank == max_rank &&
              MapArguments::max_operands == Program::max_operands &&
              MapArguments::max_constants == Program::max_constants);

/// Runs any `Map` with the prebuilt kernel.
void interpret_map(const Context& gpu, const call::Map& call, const Layout& layout);

/// Adds up `partial`, which is [sums, groups, parts, columns], over the parts.
void join_sums(const Context& gpu, const float* partial, int64_t parts,
               std::span<const Array> sums);

/// All that a generated kernel's source depends on, beside its program's steps: no stride or
/// constant, and of the sizes only the threads that a row needs.
struct KernelForm {
  struct Operand {
    Access access;
    uint8_t like;  // the first operand with the same strides
    bool fixed;    // the same for every row
  };
  Operand operands[Program::max_operands];
  uint8_t rank, count;  // `count` elements for each thread
  uint8_t sums;
  uint8_t ahead;       // rows that `run_rows` has in flight
  uint8_t rows_warps;  // the most in a block for `run_rows`, or 0 for `run_map`
  bool wide_index, is_tiled;
  int8_t product = -1;
  uint16_t across = 1;  // threads that combine a row's total
};

/// How a `Map` or a `Fused` is spread over threads.
struct MapLaunch {
  explicit MapLaunch(const call::Map& call);
  explicit MapLaunch(const call::Fused& call);
  /// For a matmul's kernel, which hands the program its input number `product`.
  MapLaunch(const call::Fused& call, int product);

  /// The `Body` that map_support.cuh describes, and a whole kernel with it.
  std::string body() const;
  std::string source() const;
  /// Equal for equal sources, and quicker to make.
  std::string signature() const;

  const Program& program;
  KernelForm form{};
  MapArguments arguments;
  dim3 block, grid;  // for `run_rows`, the grid's y is an upper bound

  /// The widest row that a block can sum across.
  static int64_t widest_row(const call::Fused& call);

 private:
  void plan(std::span<const Array> inputs, std::span<const Array> outputs, bool has_rows,
            int64_t groups = 1);
  void spread_rows(int64_t groups);
};

}  // namespace reel::cuda
