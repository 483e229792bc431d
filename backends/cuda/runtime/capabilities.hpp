// What each kind of GPU can run. These rules take plain numbers, so that they are tested without
// the GPUs. An architecture is 90 for sm_90, CUDA 12.8 is 12080, and cuDNN 9.18 is 91800.
#pragma once

#include <reel/core/dtype.hpp>
#include <span>
#include <string>

namespace reel::cuda {

/// Why the driver cannot serve a program built with this CUDA `runtime`. Empty if it can.
std::string driver_problem(int driver, int runtime);

/// Why Reel's kernels cannot run on a GPU, or empty. They have machine code and PTX for each of
/// the `built` architectures.
std::string kernel_problem(int architecture, std::span<const int> built, int driver, int runtime);

/// NVRTC's name for what a GPU needs: machine code, such as "sm_90", or PTX, such as "compute_90",
/// if the GPU is not among those that NVRTC `knows`.
std::string nvrtc_target(int architecture, std::span<const int> knows);

bool has_matmul(int architecture, DType type);

/// Why a GPU cannot multiply in FP8, or null.
const char* fp8_problem(int architecture);
/// Whether an FP8 matmul can have a scale for each row and column. cuBLAS 12.9 is 120900.
bool has_fp8_row_scales(int architecture, size_t cublas);

/// `axes` counts the spatial axes.
bool has_convolution(int architecture, size_t cudnn, DType type, int axes);

}  // namespace reel::cuda
