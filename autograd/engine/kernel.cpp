#include <mutex>
#include <reel/autograd/kernel.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/table.hpp>
#include <set>

namespace reel {
namespace {

// Equal texts get one address, by which a trace knows the kernel.
const char* kept_for_good(const std::string& text) {
  static std::mutex mutex;
  static auto* const texts = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return texts->insert(text).first->c_str();
}

}  // namespace

Kernel::Kernel(const std::string& name, const KernelSource& source)
    : cpu_(source.cpu), name_(kept_for_good(name)), cuda_(kept_for_good(source.cuda)) {}

std::vector<Tensor> Kernel::operator()(const std::vector<Tensor>& inputs,
                                       const KernelLaunch& launch) const {
  if (inputs.empty() || launch.outputs.empty() || launch.numbers.size() > 64)
    fail(name_, ": a kernel needs an input and an output, and takes up to 64 numbers");
  if (launch.blocks < 0 || launch.threads < 1 || launch.threads > 1024)
    fail(name_, ": cannot launch ", launch.blocks, " blocks of ", launch.threads, " threads");
  const Device device = inputs[0].device();
  if (device.is_cpu() ? cpu_ == nullptr : *cuda_ == '\0')
    fail(name_, ": the kernel has no code for ", device);
  call::Custom call{.on_cpu = cpu_, .name = name_, .source = cuda_, .threads = launch.threads};
  for (const Tensor& x : inputs) {
    if (!x.defined()) fail(name_, ": an input is not defined");
    check_same_device(name_, inputs[0].array(), x.array());
    call.inputs.push_back(x.array().contiguous());
  }
  for (const auto& [shape, type] : launch.outputs)
    call.outputs.push_back(Array::empty(shape, type, device));
  for (const Number& number : launch.numbers) {
    const bool is_whole = !is_floating(number.dtype());
    call.is_whole |= uint64_t{is_whole} << call.numbers.size();
    call.numbers.push_back(number.lane_bits(is_whole ? DType::int64 : DType::float64));
  }
  call.blocks =
      launch.blocks > 0 ? launch.blocks : ceil_div(call.outputs[0].numel(), launch.threads);
  if (call.blocks > INT32_MAX)
    fail(name_, ": ", call.blocks, " blocks are more than a GPU can launch");
  dispatch(device, call, name_);
  return {call.outputs.begin(), call.outputs.end()};
}

}  // namespace reel
