# CUDAARCHS chooses the GPUs. Later ones than those compile the PTX.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75 80 90)
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
endif()
enable_language(CUDA)
include("${root}/backends/cuda/embed.cmake")

file(GLOB kernels CONFIGURE_DEPENDS RELATIVE "${root}" "${root}/backends/cuda/losses/*.cpp"
                                                       "${root}/backends/cuda/losses/*.cu")
reel_add_part(reel_gpu MODULE ${kernels}
  backends/cuda/codegen/nvrtc.cpp backends/cuda/codegen/runtime_kernel.cpp
  backends/cuda/neural/matmul_form.cpp backends/cuda/neural/matmul_launch.cpp
  backends/cuda/runtime/backend.cu backends/cuda/runtime/capabilities.cpp
  backends/cuda/runtime/context.cpp core/support/files.cpp python/native/cuda/place.cpp)
set_source_files_properties(${interface} PROPERTIES LANGUAGE CUDA)
target_include_directories(reel_gpu PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(reel_gpu PRIVATE CUDA::cudart_static CUDA::nvrtc)
target_link_options(reel_gpu PRIVATE LINKER:--as-needed)  # it must load without a driver
set(options -std=c++20 --expt-relaxed-constexpr --extended-lambda
            -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers $<$<BOOL:${REEL_WERROR}>:--Werror=all-warnings>)
target_compile_options(reel_gpu PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
set_target_properties(reel_gpu PROPERTIES OUTPUT_NAME reel_losses_cuda)
