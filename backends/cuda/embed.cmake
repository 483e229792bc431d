# NVRTC compiles generated kernels against these headers, so their text goes into the library.
set(embedded "")
foreach(header core/detail/element.hpp core/detail/scalar_math.hpp core/detail/scalar_special.hpp
               core/detail/scalar_rounding.hpp core/detail/scalar.hpp
               core/algorithms/philox.hpp backends/cuda/codegen/narrow_math.hpp
               backends/cuda/codegen/map_arguments.hpp backends/cuda/codegen/map_sums.cuh
               backends/cuda/codegen/map_support.cuh
               backends/cuda/codegen/tiles.cuh backends/shared/attention_dropout.hpp
               backends/cuda/neural/attention_arguments.hpp backends/cuda/neural/attention_parts.cuh
               backends/cuda/neural/attention_terms.cuh
               backends/cuda/neural/attention_kernels.cuh backends/cuda/neural/matmul_arguments.hpp
               backends/cuda/neural/matmul_kernel.cuh backends/cuda/neural/matmul_program.cuh
               backends/cuda/losses/joiner_arguments.hpp backends/cuda/losses/joiner_tiles.cuh)
  file(READ "${CMAKE_CURRENT_LIST_DIR}/../../${header}" text)
  string(APPEND embedded "{\"reel/${header}\", R\"reel(${text})reel\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/../../${header}")
endforeach()
file(CONFIGURE OUTPUT embedded_headers.inc CONTENT "@embedded@" @ONLY)
