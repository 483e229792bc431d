#pragma once

#include <reel/backends/cuda/context.hpp>
#include <reel/backends/cuda/map_support.hpp>
#include <reel/core/calls.hpp>
#include <reel/core/layout.hpp>
#include <string>

namespace reel::cuda {

static_assert(MapArguments::max_rank == max_rank &&
              MapArguments::max_operands == Program::max_operands &&
              MapArguments::max_constants == Program::max_constants);

/// Runs any program with the prebuilt kernel.
void interpret_map(const Context& gpu, const call::Map& call, const Layout& layout);

struct GeneratedMap {
  std::string source;  // of a kernel named "map"; it has no sizes, strides or constants in it
  MapArguments arguments;
};

GeneratedMap generate_map(const call::Map& call, const Layout& layout);

}  // namespace reel::cuda
