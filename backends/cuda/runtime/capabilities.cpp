#include <algorithm>
#include <reel/backends/cuda/runtime/capabilities.hpp>
#include <reel/core/error.hpp>

namespace reel::cuda {
namespace {

std::string version_name(int version) { return message(version / 1000, ".", version % 1000 / 10); }

std::string too_old(int driver, int needed) {
  return message("the NVIDIA driver is too old: it serves CUDA ", version_name(driver), ", and ",
                 version_name(needed),
                 " is needed; update the driver, or build Reel with an older toolkit");
}

// 0 if all are newer.
int newest_up_to(int architecture, std::span<const int> architectures) {
  int newest = 0;
  for (const int other : architectures) {
    if (other <= architecture) newest = std::max(newest, other);
  }
  return newest;
}

}  // namespace

// A driver serves every toolkit of its major version.
std::string driver_problem(int driver, int runtime) {
  const int needed = runtime / 1000 * 1000;
  return driver < needed ? too_old(driver, needed) : "";
}

// Machine code runs on later GPUs of its generation. Other later ones need the driver to compile
// the PTX, which it can only if it is as new as the toolkit.
std::string kernel_problem(int architecture, std::span<const int> built, int driver, int runtime) {
  const int nearest = newest_up_to(architecture, built);
  if (nearest == 0) {
    return message("Reel has no kernels for sm_", architecture, ", only for sm_",
                   std::ranges::min(built), " and later; build it with CUDAARCHS=", architecture);
  }
  return nearest / 10 != architecture / 10 && driver < runtime ? too_old(driver, runtime) : "";
}

std::string nvrtc_target(int architecture, std::span<const int> knows) {
  const int nearest = newest_up_to(architecture, knows);
  return nearest == architecture || nearest == 0 ? message("sm_", architecture)
                                                 : message("compute_", nearest);
}

bool has_matmul(int architecture, DType type) {
  return is_floating(type) && (type != DType::bfloat16 || architecture >= 80);
}

const char* fp8_problem(int architecture) {
  return architecture >= 89 ? nullptr
                            : "this GPU has no FP8, which needs compute capability 8.9 (Ada, "
                              "Hopper) or later; leave out Fp8";
}

bool has_fp8_row_scales(int architecture, size_t cublas) {
  return architecture == 90 && cublas >= 120900;
}

// cuDNN 9.8 to 9.14 get some 3-D convolutions wrong in 16 bits.
bool has_convolution(int architecture, size_t cudnn, DType type, int axes) {
  if (axes == 3 && cudnn >= 90800 && cudnn < 91500) return type == DType::float32;
  return type != DType::float64 && has_matmul(architecture, type);
}

}  // namespace reel::cuda
