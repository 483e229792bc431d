// Convolution by oneDNN, on channels-last arrays as they lie. Only the weight is reordered, through
// the workspace, to the layout that the primitive prefers.
#include <reel/backends/cpu/neural/depthwise.hpp>
#include <reel/backends/cpu/runtime/onednn.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/plan_cache.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <vector>

namespace reel::cpu {
namespace {

using Pass = call::Convolution::Pass;
using Descriptor = dnnl::memory::desc;

dnnl::memory::dims dims_of(const Dims& dims) { return {dims.begin(), dims.end()}; }

Descriptor descriptor_of(const Array& x) {
  return {dims_of(x.shape()), onednn_type(x), dims_of(x.strides())};
}

// oneDNN lists the channels second, wherever they lie.
Descriptor channels_last(const Array& x) {
  using Tag = dnnl::memory::format_tag;
  Shape shape = x.shape().part(0, x.rank() - 1);
  shape.insert(1, x.size(-1));
  const Tag tag = std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}[x.rank() - 3];
  return {dims_of(shape), onednn_type(x), tag};
}

Array grouped_weight(const call::Convolution& call) {
  if (call.groups == 1) return call.weight;
  Shape shape = call.weight.shape();
  shape[0] /= call.groups;
  shape.insert(0, call.groups);
  return call.weight.reshape(shape);
}

class Plan {
 public:
  explicit Plan(const call::Convolution& call)
      : x_(channels_last(call.x)), y_(channels_last(call.y)) {
    const Array weight = grouped_weight(call);
    weight_ = descriptor_of(weight);
    if (call.bias.defined()) bias_ = descriptor_of(call.bias);
    const Descriptor any(dims_of(weight.shape()), onednn_type(weight),
                         dnnl::memory::format_tag::any);
    const auto stride = dims_of(call.stride);
    const auto padding = dims_of(call.padding);
    auto gaps = dims_of(call.dilation);
    for (auto& gap : gaps) --gap;

    const auto direct = dnnl::algorithm::convolution_direct;
    const auto forward =
        describe<dnnl::convolution_forward>()(dnnl::prop_kind::forward_training, direct, x_, any,
                                              bias_, y_, stride, gaps, padding, padding);
    if (call.pass == Pass::output) {
      adopt(forward, forward.weights_desc());
    } else if (call.pass == Pass::input_gradient) {
      const auto backward = describe<dnnl::convolution_backward_data>(forward)(
          direct, x_, any, y_, stride, gaps, padding, padding);
      adopt(backward, backward.weights_desc());
    } else {
      const auto backward = describe<dnnl::convolution_backward_weights>(forward)(
          direct, x_, any, y_, stride, gaps, padding, padding);
      adopt(backward, backward.diff_weights_desc());
    }
    const bool writes = call.pass == Pass::weight_gradient;
    reorder_ = dnnl::reorder(
        {onednn_engine(), writes ? packed_ : weight_, onednn_engine(), writes ? weight_ : packed_});
  }

  int64_t workspace_bytes() const {
    return packed_bytes() + static_cast<int64_t>(scratch_.get_size());
  }

  void run(const call::Convolution& call) const {
    dnnl::stream& stream = onednn_stream();
    dnnl::memory weight = wrap(weight_, call.weight.data());
    dnnl::memory packed = wrap(packed_, call.workspace.data());
    const bool output = call.pass == Pass::output;
    const bool writes_weight = call.pass == Pass::weight_gradient;
    std::unordered_map<int, dnnl::memory> arguments{
        {call.pass == Pass::input_gradient ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC,
         wrap(x_, call.x.data())},
        {writes_weight ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, packed},
        {output ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, wrap(y_, call.y.data())},
        {DNNL_ARG_SCRATCHPAD, wrap(scratch_, call.workspace.data() + packed_bytes())}};
    if (call.bias.defined()) arguments.emplace(DNNL_ARG_BIAS, wrap(bias_, call.bias.data()));
    if (!writes_weight) reorder_.execute(stream, weight, packed);
    primitive_.execute(stream, arguments);
    if (writes_weight) reorder_.execute(stream, packed, weight);
    stream.wait();
  }

 private:
  void adopt(const dnnl::primitive_desc& descriptor, const Descriptor& packed) {
    primitive_ = dnnl::primitive(descriptor);
    packed_ = packed;
    scratch_ = descriptor.scratchpad_desc();
  }

  int64_t packed_bytes() const { return round_up(static_cast<int64_t>(packed_.get_size()), 64); }

  Descriptor x_, y_, weight_, bias_, packed_, scratch_;
  dnnl::primitive primitive_;
  dnnl::reorder reorder_;
};

const Plan& plan_for(const call::Convolution& call) {
  thread_local PlanCache<Plan> plans(1024);
  std::vector<int64_t> key = convolution_key(call);
  key.push_back(num_threads());
  try {
    return plans.get(key, call);
  } catch (const dnnl::error& error) {
    fail("convolution: oneDNN cannot apply ", call.weight.shape(), " to ", call.x.shape(), ": ",
         error.what());
  }
}

void convolve(const call::Convolution& call) {
  if (suits_depthwise(call)) return convolve_depthwise(call);
  plan_for(call).run(call);
}

// With few positions, reordering a large weight costs more than laying the windows out as a matrix.
const char* declines(const call::Convolution& call) {
  const int64_t positions = call.x.numel() / call.x.size(-1) / call.stride.product();
  if (call.groups == 1 && call.weight.numel() >= 1 << 18 && 2 * positions <= call.weight.size(0))
    return "a matmul is faster for so few positions";
  return unless(is_float32(call.x) || (call.x.dtype() == DType::bfloat16 && has_bfloat16() &&
                                       call.groups == 1 && !call.is_depthwise()),
                "the processor has none of this type");
}

int64_t workspace_bytes(const call::Convolution& call) {
  return suits_depthwise(call) ? 0 : plan_for(call).workspace_bytes();
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Convolution>() = {convolve, declines, workspace_bytes};
});

}  // namespace reel::cpu
