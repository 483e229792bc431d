include(embed.cmake)

# Nothing links this library: the core loads it when a GPU is first asked for.
reel_sources(sources .)
add_library(reel_gpu OBJECT ${sources})
target_include_directories(reel_gpu PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(reel_gpu PUBLIC reel::reel CUDA::cudart_static CUDA::cublasLt CUDA::nvrtc
                                      reel_cudnn)
reel_set_up(reel_gpu)
add_library(reel_cuda SHARED)
target_link_libraries(reel_cuda PRIVATE reel_gpu)
reel_set_up_plugin(reel_cuda)
if(REEL_NCCL_INCLUDE)
  set_source_files_properties(runtime/nccl.cpp PROPERTIES INCLUDE_DIRECTORIES "${REEL_NCCL_INCLUDE}"
                                                  COMPILE_DEFINITIONS REEL_WITH_NCCL)
endif()
set(options $<$<CONFIG:>:-O3> $<$<CONFIG:Debug,RelWithDebInfo>:-lineinfo> --expt-relaxed-constexpr
            -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers $<$<BOOL:${REEL_WERROR}>:--Werror=all-warnings>)
target_compile_options(reel_gpu PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # which does not know that nvcc has C++20
  target_compile_options(reel_gpu PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
else()
  set_target_properties(reel_gpu PROPERTIES CUDA_STANDARD 20)
endif()
# The interpreter must round as the generated kernels do, where steps could be fused.
set_source_files_properties(codegen/map_interpreter.cu PROPERTIES COMPILE_OPTIONS --fmad=false)
