#include <cudaTypedefs.h>

#include <reel/backends/cuda/codegen/nvrtc.hpp>
#include <reel/backends/cuda/neural/matmul_launch.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

using Arguments = MatmulArguments;

// The last axis is contiguous.
Arguments::TensorMap map_of(const Array& x, int64_t leading) {
  static const auto encode = [] {
    void* entry = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &entry, 12000,
                                           cudaEnableDefault),
          "find the copy engine");
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(entry);
  }();
  const auto list = [](auto... numbers) { return std::array{static_cast<cuuint64_t>(numbers)...}; };
  const std::array sizes = list(x.size(2), x.size(1), x.size(0));
  const std::array strides = list(2 * leading, 2 * (x.size(0) > 1 ? x.stride(0) : leading));
  constexpr std::array<cuuint32_t, 3> box{64, 64, 1};
  constexpr std::array<cuuint32_t, 3> steps{1, 1, 1};
  CUtensorMap map;
  if (encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, x.data(), sizes.data(), strides.data(),
             box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS)
    fail("matmul: the copy engine cannot fetch ", x.shape());
  return bits_as<Arguments::TensorMap>(map);
}

}  // namespace

int64_t pairs_down(const call::Matmul& call) {
  return call.out.size(0) * ceil_div(call.a.size(1), pair_rows);
}

int64_t pairs_of(const call::Matmul& call) {
  return pairs_down(call) * ceil_div(call.b.size(2), Arguments::tile_columns);
}

const char* unfit_for_tiles(const call::Matmul& call) {
  if (!has_hopper_instructions(context(call.a.device()).architecture) ||
      size_of(call.a.dtype()) != 2)
    return "it is not in 16 bits on Hopper";
  const auto is_aligned = [](const Array& x, call::MatrixForm form) {
    return reinterpret_cast<uintptr_t>(x.data()) % 16 == 0 && form.leading % 8 == 0 &&
           (x.size(0) == 1 || (x.stride(0) > 0 && x.stride(0) % 8 == 0));
  };
  if (!is_aligned(call.a, call.a_form) || !is_aligned(call.b, call.b_form))
    return "its rows are not aligned";
  return unless(std::max({call.a.size(0) * call.a.size(1), call.a.size(2), call.b.size(2),
                          pairs_of(call)}) <= 1 << 30,
                "it is too large");
}

void launch_matmul(const RuntimeKernel& kernel, const call::Matmul& call, const void* more) {
  const Context& gpu = context(call.a.device());
  const auto operand = [](const Array& x, call::MatrixForm lies) {
    return map_of(lies.transposed ? x.transpose(1, 2) : x, lies.leading);
  };
  const auto* limit = call.limit.data<long long>();
  const auto count = [](const Array& x, int axis) { return static_cast<int>(x.size(axis)); };
  Arguments arguments{operand(call.a, call.a_form),
                      operand(call.b, call.b_form),
                      call.bias.data(),
                      call.addend.data<float>(),
                      call.out.data<float>(),
                      call.limits_terms ? nullptr : limit,
                      call.limits_terms ? limit : nullptr,
                      count(call.out, 0),
                      count(call.a, 1),
                      count(call.b, 2),
                      count(call.a, 2),
                      call.a.size(0) == 1 && call.addend.data() == call.out.data() && call.wide};
  std::array<void*, 2> list{&arguments, const_cast<void*>(more)};
  kernel.launch(gpu, std::min(pairs_of(call), pairs_at_once(gpu)) * Arguments::cluster,
                Arguments::threads, list.data());
}

}  // namespace reel::cuda
