// Launches the kernels of attention_kernels.cuh.
#include <algorithm>
#include <reel/backends/cuda/codegen/runtime_kernel.hpp>
#include <reel/backends/cuda/neural/attention_arguments.hpp>
#include <reel/backends/cuda/neural/attention_form.hpp>
#include <reel/backends/shared/attention_dropout.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

using Pass = AttentionForm::Pass;

AttentionForm form_of(Pass pass, const call::Attention& call) {
  constexpr int declared = 1024;  // in the kernels' source
  return {pass, call, context(call.q.device()).shared_bytes - declared};
}

const RuntimeKernel& kernel_of(Device device, const AttentionForm& form) {
  return RuntimeKernel::of(
      device, form.signature(), [&] { return form.source(); }, form.shared_bytes());
}

std::vector<Pass> passes_of(const call::Attention& call) {
  return call.dout.defined() ? std::vector{Pass::query_gradient, Pass::key_gradient}
                             : std::vector{Pass::forward};
}

Strided strided(const Array& x) {
  if (!x.defined()) return {};
  return {x.data(), x.stride(0), x.stride(1), x.stride(2)};
}

AttentionArguments arguments_of(const call::Attention& call) {
  const auto count = [](const Array& x, int axis) { return static_cast<int>(x.size(axis)); };
  return {strided(call.q),
          strided(call.k),
          strided(call.v),
          strided(call.out),
          strided(call.dout),
          strided(call.dq),
          strided(call.dk),
          strided(call.dv),
          strided(call.mask),
          strided(call.bias),
          strided(call.dbias),
          call.lengths.data<int>(),
          call.query_lengths.data<int>(),
          call.spans.data<int>(),
          call.seed.data<unsigned long long>(),
          call.moments.data<float>(),
          call.workspace.data<QueryNotes>(),
          call.spans.defined() ? call.spans.stride(0) : 0,
          count(call.q, 0),
          count(call.q, 1),
          count(call.k, 1),
          count(call.q, 2),
          count(call.k, 2),
          1,
          static_cast<float>(call.scale),
          static_cast<float>(1 / (1 - call.dropout)),
          least_kept(call.dropout)};
}

void attend(const call::Attention& call) {
  constexpr int64_t cached_bytes = 24 << 20;
  const Device device = call.q.device();
  AttentionArguments arguments = arguments_of(call);
  for (const Pass pass : passes_of(call)) {
    const AttentionForm form = form_of(pass, call);
    const Array& own = pass == Pass::key_gradient ? call.k : call.q;
    const Array& streamed = pass == Pass::key_gradient ? call.q : call.k;
    const int64_t heads = own.size(0) * own.size(1);
    const int64_t rounds = ceil_div(2 * streamed.bytes(), cached_bytes);
    arguments.together = static_cast<int>(ceil_div(heads, rounds));
    void* list = &arguments;
    kernel_of(device, form)
        .launch(context(device),
                dim3(heads * ceil_div(own.size(2), int64_t{64} * form.groups), form.parts()),
                128 * form.groups, &list);
  }
}

const char* declines(const call::Attention& call) {
  const Context& gpu = context(call.q.device());
  if (gpu.architecture < 80) return "the GPU is older than Ampere";
  if (size_of(call.q.dtype()) != 2) return "it is not in 16 bits";
  if (call.q.size(3) > 256) return "its heads are larger than 256";
  if (std::max(call.q.numel(), call.k.numel()) / call.q.size(3) > INT32_MAX / 2)
    return "it has 2^30 queries or keys, over all heads";
  // Its key gradient takes the most.
  return unless(form_of(Pass::key_gradient, call).shared_bytes() < gpu.shared_bytes,
                "its heads are too large for the GPU's shared memory");
}

int64_t notes_bytes(const call::Attention& call) {
  const int64_t tiles = call.q.size(0) * call.q.size(1) * ceil_div(call.q.size(2), int64_t{64});
  return call.dout.defined() ? tiles * int64_t{sizeof(QueryNotes)} : 0;
}

void prepare(const call::Attention& call) {
  for (const Pass pass : passes_of(call)) kernel_of(call.q.device(), form_of(pass, call));
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Attention>() = {attend, declines, notes_bytes, prepare};
});

}  // namespace reel::cuda
