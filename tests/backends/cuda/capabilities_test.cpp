// The expected values are from NVIDIA's compatibility guides and cuDNN's support matrix.
#include <array>
#include <reel/backends/cuda/codegen/nvrtc.hpp>
#include <reel/backends/cuda/runtime/capabilities.hpp>

#include "support/test.hpp"

using namespace test;

namespace {

bool mentions(const std::string& text, const char* words) {
  return text.find(words) != std::string::npos;
}

}  // namespace

TEST_CASE("a driver serves every toolkit of its major version") {
  CHECK(cuda::driver_problem(13000, 13020).empty());
  CHECK(cuda::driver_problem(13010, 12080).empty());
  CHECK(mentions(cuda::driver_problem(12080, 13000), "too old: it serves CUDA 12.8, and 13.0"));
}

TEST_CASE("FP8 needs Ada or later, and only Hopper has scales for rows") {
  CHECK(mentions(cuda::fp8_problem(86), "this GPU has no FP8"));
  for (const int architecture : {89, 90, 100, 120}) {
    CHECK(cuda::fp8_problem(architecture) == nullptr);
    CHECK(cuda::has_fp8_row_scales(architecture, 130100) == (architecture == 90));
  }
  CHECK(!cuda::has_fp8_row_scales(90, 120800));
}

TEST_CASE("a GPU runs machine code of its generation, or else older PTX") {
  const std::array built{80, 90};
  for (const int architecture : {80, 86, 89, 90})
    CHECK(cuda::kernel_problem(architecture, built, 13000, 13020).empty());
  CHECK(cuda::kernel_problem(120, built, 13020, 13020).empty());
  CHECK(mentions(cuda::kernel_problem(120, built, 13000, 13020), "driver is too old"));
  CHECK(mentions(cuda::kernel_problem(75, built, 13020, 13020), "no kernels for sm_75"));
}

TEST_CASE("a GPU that is newer than NVRTC gets PTX") {
  const std::array knows{75, 80, 90};
  CHECK(cuda::nvrtc_target(80, knows) == "sm_80");
  CHECK(cuda::nvrtc_target(120, knows) == "compute_90");
  const std::string source = "__global__ void run(int* x) { *x = 1; }";
  CHECK(cuda::compile_cached(source, 90).starts_with("\177ELF"));
  CHECK(mentions(cuda::compile_cached(source, 990), ".entry"));
}

TEST_CASE("bfloat16 goes to NVIDIA's libraries only from Ampere on") {
  for (const int architecture : {70, 75, 80, 90, 120}) {
    CHECK(cuda::has_matmul(architecture, DType::bfloat16) == (architecture >= 80));
    CHECK(cuda::has_convolution(architecture, 91900, DType::bfloat16, 2) == (architecture >= 80));
    CHECK(cuda::has_convolution(architecture, 91900, DType::float16, 2));
  }
}
