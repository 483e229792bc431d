// Launches the kernel of matmul_kernel.cuh.
#include <cudaTypedefs.h>

#include <reel/backends/cuda/codegen/nvrtc.hpp>
#include <reel/backends/cuda/codegen/runtime_kernel.hpp>
#include <reel/backends/cuda/neural/matmul_arguments.hpp>
#include <reel/backends/cuda/neural/matmul_epilogue.hpp>
#include <reel/backends/cuda/neural/matmul_form.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

using Arguments = MatmulArguments;

constexpr int64_t pair_rows = int64_t{Arguments::cluster} * Arguments::tile_rows;

int64_t pairs_down(const call::Matmul& call) {
  return call.a.size(0) * ceil_div(call.a.size(1), pair_rows);
}
int64_t pairs_of(const call::Matmul& call) {
  return pairs_down(call) * ceil_div(call.b.size(2), Arguments::tile_columns);
}
int64_t parts_of(const call::Matmul& call) {
  return pairs_down(call) * Arguments::cluster * Arguments::parts;
}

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

const RuntimeKernel& kernel_of(const MatmulForm& form) {
  return RuntimeKernel::of(
      form.call.matmul.a.device(), form.signature(), [&] { return form.source(); },
      Arguments::shared_bytes);
}

void run(const call::MatmulEpilogue& call) {
  const auto& [matmul, epilogue, product, workspace] = call;
  const Context& gpu = context(matmul.a.device());
  const MatmulForm form(call);
  const auto operand = [](const Array& x, call::MatrixForm lies) {
    return map_of(lies.transposed ? x.transpose(1, 2) : x, lies.leading);
  };
  const auto* limit = matmul.limit.data<long long>();
  const auto count = [](const Array& x, int axis) { return static_cast<int>(x.size(axis)); };
  Arguments arguments{operand(matmul.a, matmul.a_form),
                      operand(matmul.b, matmul.b_form),
                      form.map.arguments,
                      matmul.bias.data(),
                      matmul.addend.data<float>(),
                      matmul.out.data<float>(),
                      matmul.limits_terms ? nullptr : limit,
                      matmul.limits_terms ? limit : nullptr,
                      count(matmul.a, 0),
                      count(matmul.a, 1),
                      count(matmul.b, 2),
                      count(matmul.a, 2)};
  void** sums = arguments.map.data + epilogue.inputs.size() + epilogue.outputs.size();
  for (int64_t k = 0; k < std::ssize(epilogue.sums); ++k)
    sums[k] = workspace.data<float>() + k * parts_of(matmul) * matmul.b.size(2);
  void* list = &arguments;
  const int64_t pairs =
      std::min<int64_t>(pairs_of(matmul), gpu.multiprocessors / Arguments::cluster);
  kernel_of(form).launch(gpu, pairs * Arguments::cluster, Arguments::threads, &list);
  if (!epilogue.sums.empty())
    join_sums(gpu, workspace.data<float>(), parts_of(matmul), epilogue.sums);
}

// cuBLASLt has tiles of many sizes, so it is quicker where ours would leave much of the GPU idle.
const char* declines_matmul(const call::Matmul& call) {
  const Context& gpu = context(call.a.device());
  if (!has_hopper_instructions(gpu.architecture) || size_of(call.a.dtype()) != 2)
    return "it is not in 16 bits on Hopper";
  const auto is_aligned = [](const Array& x, call::MatrixForm form) {
    return reinterpret_cast<uintptr_t>(x.data()) % 16 == 0 && form.leading % 8 == 0 &&
           (x.size(0) == 1 || (x.stride(0) > 0 && x.stride(0) % 8 == 0));
  };
  if (!is_aligned(call.a, call.a_form) || !is_aligned(call.b, call.b_form))
    return "its rows are not aligned";
  constexpr int64_t most = 1 << 30;
  if (std::max({call.a.size(0) * call.a.size(1), call.a.size(2), call.b.size(2), pairs_of(call)}) >
      most)
    return "it is too large";
  const int64_t room = round_up(pairs_of(call), gpu.multiprocessors / Arguments::cluster) *
                       pair_rows * Arguments::tile_columns;
  return unless(4 * call.out.numel() >= 3 * room, "it is too small for its tiles");
}

// With few terms, the program would take longer than the matmul, with only four warps to run it.
const char* declines(const call::MatmulEpilogue& call) {
  const auto& [matmul, epilogue, product, workspace] = call;
  if (matmul.wide || matmul.addend.defined() || matmul.relu || matmul.limit.defined() ||
      matmul.out.size(2) % 8 != 0 || epilogue.program.has(Scalar::row_total) ||
      epilogue.groups() > 1 || epilogue.sums.size() > 2)
    return "its program does not suit a matmul";
  const MapLaunch map(epilogue, product);
  for (size_t k = 0; k < epilogue.inputs.size() + epilogue.outputs.size(); ++k) {
    if (map.form.operands[k].access == Access::strided) return "its program's arrays are strided";
  }
  return matmul.a.size(2) < 384 ? "it has too few terms" : declines_matmul(matmul);
}

int64_t partial_bytes(const call::MatmulEpilogue& call) {
  return std::ssize(call.epilogue.sums) * parts_of(call.matmul) * call.matmul.b.size(2) *
         int64_t{sizeof(float)};
}

}  // namespace

// A result in 16 bits goes through a program that copies it, padding and all.
bool multiply_within_limit(const call::Matmul& call) {
  const int64_t leading = call.out.stride(1);
  if (!call.limit.defined() || call.relu || leading % 8 != 0 ||
      (call.addend.defined() && !call.wide) || declines_matmul(call) != nullptr)
    return false;
  const Array rows =
      Array::view(call.out.shared_buffer(), call.out.offset(), call.out.shape().with(2, leading),
                  call.out.strides(), call.out.dtype());
  run({call, call::Fused::copying(rows, rows), 0});
  return true;
}

const Installer installer([](Table& table) {
  table.entry<call::MatmulEpilogue>() = {
      run, declines, partial_bytes,
      [](const call::MatmulEpilogue& call) { kernel_of(MatmulForm(call)); }};
});

}  // namespace reel::cuda
