// A user's own CUDA source.
#include <reel/backends/cuda/codegen/runtime_kernel.hpp>
#include <reel/backends/shared/installer.hpp>

namespace reel::cuda {
namespace {

// A launch would take whatever lies past the arguments, and read a float from half of a double.
void check_parameters(const call::Custom& call, const RuntimeKernel& kernel) {
  const size_t given = call.inputs.size() + call.outputs.size() + call.numbers.size();
  if (kernel.parameter_bytes == std::vector<size_t>(given, 8)) return;
  fail(call.name, ": its CUDA kernel must take ", call.inputs.size(), " pointers to inputs, ",
       call.outputs.size(), " to outputs, and ", call.numbers.size(),
       " numbers as long long or double");
}

const RuntimeKernel& kernel_of(const call::Custom& call) {
  const RuntimeKernel& kernel = RuntimeKernel::of(
      call.inputs[0].device(), message("custom ", reinterpret_cast<uintptr_t>(call.source)),
      [&] { return message("#include <reel/core/detail/element.hpp>\n#line 1\n", call.source); });
  check_parameters(call, kernel);
  return kernel;
}

void run(const call::Custom& call) {
  std::vector<uint64_t> values;
  for (const std::vector<Array>* arrays : {&call.inputs, &call.outputs}) {
    for (const Array& x : *arrays) values.push_back(reinterpret_cast<uintptr_t>(x.data()));
  }
  values.insert(values.end(), call.numbers.begin(), call.numbers.end());
  std::vector<void*> arguments(values.size());
  for (size_t i = 0; i < values.size(); ++i) arguments[i] = &values[i];
  if (call.blocks > 0)
    kernel_of(call).launch(context(call.inputs[0].device()), call.blocks, call.threads,
                           arguments.data(), false);
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Custom>() = {.run = run,
                                 .prepare = [](const call::Custom& call) { kernel_of(call); }};
});

}  // namespace reel::cuda
