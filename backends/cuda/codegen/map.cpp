// Programs, bound by bytes when they are large and by the launch when they are small. Compiling one
// takes tens of milliseconds, once, so a small `Map` is interpreted.
#include <algorithm>
#include <reel/backends/cuda/codegen/map.hpp>
#include <reel/backends/cuda/codegen/runtime_kernel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

constexpr int64_t least_compiled = 1 << 18;  // elements

const RuntimeKernel& kernel_for(Device device, const MapLaunch& launch) {
  return RuntimeKernel::of(device, launch.signature(), [&] { return launch.source(); });
}

void run(Device device, MapLaunch& launch, std::span<const Array> sums = {},
         float* partial = nullptr) {
  const Context& gpu = context(device);
  const RuntimeKernel& kernel = kernel_for(device, launch);
  if (launch.form.rows_warps > 0) {  // no more blocks than run at once
    const int64_t warps = ceil_div(int64_t{launch.block.x} * launch.block.y, 32);
    // Each quarter of a multiprocessor has its own 16,384 registers.
    const int64_t resident = 4 * std::min<int64_t>(16, 512 / round_up(kernel.registers, 8)) / warps;
    launch.grid.y = std::clamp<int64_t>(
        resident * gpu.multiprocessors / launch.grid.x / launch.grid.z, 1, launch.grid.y);
  }
  const int64_t parts = launch.grid.y;
  void** data = launch.arguments.data + launch.program.input_count + launch.program.output_count -
                sums.size();
  for (int64_t k = 0; k < std::ssize(sums); ++k)
    data[k] = parts == 1 ? sums[k].data<float>() : partial + k * parts * sums[k].numel();

  void* arguments = &launch.arguments;
  kernel.launch(gpu, launch.grid, launch.block, &arguments);
  if (parts > 1 && !sums.empty()) join_sums(gpu, partial, parts, sums);
}

void run_map(const call::Map& call) {
  const Device device = call.outputs[0].device();
  if (call.outputs[0].numel() < least_compiled)
    return interpret_map(context(device), call, layout_of(call.inputs, call.outputs));
  MapLaunch launch(call);
  run(device, launch);
}

void run_fused(const call::Fused& call) {
  MapLaunch launch(call);
  run(call.first().device(), launch, call.sums, call.workspace.data<float>());
}

// More sums than this would cost a thread too many registers.
const char* declines(const call::Fused& call) {
  if (call.sums.size() > 6 || call.groups() > 65535) return "it has too many sums";
  return unless(
      !call.program.has(Scalar::row_total) || call.shape().back() <= MapLaunch::widest_row(call),
      "its rows are too wide");
}

int64_t partial_bytes(const call::Fused& call) {
  return call.sums.empty() ? 0
                           : MapLaunch(call).grid.y * std::ssize(call.sums) * call.sums[0].bytes();
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Map>().run = run_map;
  table.entry<call::Fused>() = {run_fused, declines, partial_bytes, [](const call::Fused& call) {
                                  kernel_for(call.first().device(), MapLaunch(call));
                                }};
});

}  // namespace reel::cuda
