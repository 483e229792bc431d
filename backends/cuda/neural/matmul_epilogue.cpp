// Matmuls that Reel's own kernel takes: those with a program, and those with a limit.
#include <reel/backends/cuda/neural/matmul_epilogue.hpp>
#include <reel/backends/cuda/neural/matmul_form.hpp>
#include <reel/backends/cuda/neural/matmul_launch.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

using Arguments = MatmulArguments;

int64_t parts_of(const call::Matmul& call) {
  return pairs_down(call) * Arguments::cluster * Arguments::parts;
}

const RuntimeKernel& kernel_of(const MatmulForm& form) {
  return RuntimeKernel::of(
      form.call.matmul.a.device(), form.signature(), [&] { return form.source(); },
      Arguments::shared_bytes);
}

void run(const call::MatmulEpilogue& call) {
  const auto& [matmul, epilogue, product, workspace] = call;
  const Context& gpu = context(matmul.a.device());
  MatmulForm form(call);
  void** sums = form.map.arguments.data + epilogue.inputs.size() + epilogue.outputs.size();
  for (int64_t k = 0; k < std::ssize(epilogue.sums); ++k)
    sums[k] = workspace.data<float>() + k * parts_of(matmul) * matmul.b.size(2);
  launch_matmul(kernel_of(form), matmul, &form.map.arguments);
  if (!epilogue.sums.empty())
    join_sums(gpu, workspace.data<float>(), parts_of(matmul), epilogue.sums);
}

// cuBLASLt has tiles of many sizes, so it is quicker where ours would leave much of the GPU idle.
const char* declines_matmul(const call::Matmul& call) {
  if (const char* reason = unfit_for_tiles(call)) return reason;
  const int64_t room = round_up(pairs_of(call), pairs_at_once(context(call.a.device()))) *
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
