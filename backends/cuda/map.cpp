// `map`, bound by bytes when it is large and by the launch when it is small. Compiling a program
// takes tens of milliseconds, once, so only large work gets a kernel of its own.
#include <reel/backends/cuda/backend.hpp>
#include <reel/backends/cuda/compiler.hpp>
#include <reel/backends/cuda/map.hpp>

namespace reel::cuda {
namespace {

constexpr int64_t least_compiled = 1 << 18;  // elements
constexpr int threads = 256;

void run_map(const call::Map& call) {
  const Context& gpu = context(call.outputs[0].device());
  const Layout layout = layout_of(call);
  if (call.outputs[0].numel() < least_compiled) return interpret_map(gpu, call, layout);
  GeneratedMap map = generate_map(call, layout);
  void* arguments = &map.arguments;
  const auto blocks = static_cast<unsigned>(ceil_div(map.arguments.items, threads));
  check(cudaLaunchKernel(compiled_kernel(map.source, "map", gpu.architecture), blocks, threads,
                         &arguments, 0, gpu.stream),
        "launch a generated kernel");
}

}  // namespace

void install_map(Table& table) { table.entry<call::Map>().run = run_map; }

}  // namespace reel::cuda
