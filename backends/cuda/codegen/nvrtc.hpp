// Kernels that are compiled at run time, by NVRTC.
#pragma once

#include <string>

namespace reel::cuda {

/// Machine code for `source`, which may include the headers that CMakeLists.txt embeds. It needs no
/// GPU. Results are kept in `$XDG_CACHE_HOME/reel`, or `~/.cache/reel`; a cache that is damaged or
/// cannot be written only costs time.
std::string compile_cached(const std::string& source, int architecture);

/// For tests, `REEL_PORTABLE_KERNELS` makes Hopper run the code that other GPUs do.
bool has_hopper_instructions(int architecture);

}  // namespace reel::cuda
