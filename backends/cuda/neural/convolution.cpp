// Convolution by cuDNN, channels last. The workspace holds the weight in that layout too, any array
// that is not aligned as cuDNN needs, and then cuDNN's own scratch memory.
#include <array>
#include <reel/backends/cuda/neural/cudnn.hpp>
#include <reel/backends/cuda/neural/depthwise.hpp>
#include <reel/backends/cuda/runtime/capabilities.hpp>
#include <reel/backends/cuda/runtime/timing.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/map.hpp>

namespace reel::cuda {
namespace {

using Pass = call::Convolution::Pass;

struct PassNames {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t x, weight, y, settings, alpha, beta;
};

#define REEL_NAMES(OPERATION, PASS, X, W, Y)                      \
  PassNames {                                                     \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##OPERATION##_DESCRIPTOR, \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##X,            \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##W,            \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##Y,            \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_CONV_DESC,      \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_ALPHA,          \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_BETA            \
  }
constexpr std::array pass_names{REEL_NAMES(FORWARD, FORWARD, X, W, Y),
                                REEL_NAMES(BACKWARD_DATA, BWD_DATA, DX, W, DY),
                                REEL_NAMES(BACKWARD_FILTER, BWD_FILTER, X, DW, DY)};
#undef REEL_NAMES

// For each pass, the engine that hands the work to cuBLASLt, whose faults `errata` cannot correct
// there. cuDNN 9.19 does not give these its note of a dependency on cuBLASLt.
constexpr std::array<int64_t, 3> cublas_engines{58, 63, 62};

// [outputs, channels, kernel...] viewed as [outputs, kernel..., channels].
Array channels_last(const Array& weight) {
  Dims order{0};
  for (int axis = 2; axis < weight.rank(); ++axis) order.push_back(axis);
  order.push_back(1);
  return weight.permute(order);
}

// cuDNN has no 1-D convolution, so one becomes 2-D with a height of 1.
Descriptor describe_tensor(int64_t id, const Array& x) {
  Shape shape = x.shape();
  if (shape.size() == 3) shape.insert(1, 1);
  Dims strides = contiguous_strides(shape);
  for (Dims* dims : {&shape, &strides}) {
    dims->insert(1, dims->back());
    dims->erase(dims->size() - 1);
  }
  return Descriptor::tensor(id, x.dtype(), shape, strides);
}

Descriptor describe_operation(const call::Convolution& call) {
  const auto widened = [](Dims dims, int64_t neutral) {
    if (dims.size() == 1) dims.insert(0, neutral);
    return dims;
  };
  const Dims padding = widened(call.padding, 0);
  Descriptor settings(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {padding.size()})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, padding)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, padding)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, widened(call.dilation, 1))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, widened(call.stride, 1))
      .finalize();
  const PassNames& names = pass_names[static_cast<size_t>(call.pass)];
  return Descriptor(names.operation)
      .set(names.x, describe_tensor(0, call.x))
      .set(names.weight, describe_tensor(1, channels_last(call.weight)))
      .set(names.y, describe_tensor(2, call.y))
      .set(names.settings, settings)
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.F)
      .finalize();
}

GraphPlan choose_plan(const Cudnn& cudnn, const call::Convolution& call) {
  const Descriptor operation = describe_operation(call);
  std::vector<GraphPlan> plans =
      GraphPlan::best(cudnn, operation, call.x.dtype(), tuning().by_timing ? 16 : 1,
                      cublas_engines[static_cast<size_t>(call.pass)]);
  // One that would need much more memory than the arrays themselves is not worth its speed.
  const int64_t most_bytes = std::max(plans[0].workspace_bytes(), call.x.bytes() + call.y.bytes());
  std::erase_if(plans, [&](const GraphPlan& plan) { return plan.workspace_bytes() > most_bytes; });
  if (plans.size() == 1) return plans[0];
  const std::array arrays{stand_in_for(call.x), stand_in_for(call.weight), stand_in_for(call.y)};
  const Buffer workspace(call.x.device(), most_bytes);
  std::vector<int64_t> key = convolution_key(call);
  key.insert(key.end(), {tuning().unordered_sums, tuning().tf32});
  return plans[quickest(call.x.device(), key, plans.size(), [&](size_t i) {
    plans[i].run(cudnn,
                 std::array<void*, 3>{arrays[0].buffer().data(), arrays[1].buffer().data(),
                                      arrays[2].buffer().data()},
                 workspace.data());
  })];
}

struct Plan : GraphPlan {
  Plan(const Cudnn& cudnn, const call::Convolution& call) : GraphPlan(choose_plan(cudnn, call)) {}
  static bool is_gradient(const call::Convolution& call) { return call.pass != Pass::output; }
};

template <class Use>
auto with_plan(const call::Convolution& call, Use use) {
  return Plans<Cudnn, Plan>::with(call.x.device(), convolution_key(call), call, use);
}

// x, the weight and y, as cuDNN sees them. `written` is the one that this pass makes.
struct Operands {
  std::array<Array, 3> arrays;
  size_t written;

  explicit Operands(const call::Convolution& call)
      : arrays{call.x, channels_last(call.weight), call.y},
        written(std::array<size_t, 3>{2, 0, 1}[static_cast<size_t>(call.pass)]) {}

  // The room for its copy, or 0 if it serves as it is.
  int64_t staged_bytes(size_t i) const {
    const bool direct =
        arrays[i].is_contiguous() && reinterpret_cast<uintptr_t>(arrays[i].data()) % 16 == 0;
    return direct ? 0 : round_up(arrays[i].bytes(), 256);
  }
};

void convolve(const call::Convolution& call) {
  if (suits_depthwise(call)) return convolve_depthwise(call);
  const Device device = call.x.device();
  const Operands operands(call);
  std::array<Array, 3> used = operands.arrays;
  std::byte* spare = call.workspace.data();
  for (size_t i = 0; i < used.size(); ++i) {
    if (operands.staged_bytes(i) == 0) continue;
    used[i] = Array::borrow(spare, used[i].shape(), used[i].dtype(), device);
    spare += operands.staged_bytes(i);
    if (i != operands.written) copy_into(used[i], operands.arrays[i]);
  }
  with_plan(call, [&](const Cudnn& cudnn, const Plan* plan) {
    planned(plan).run(cudnn, std::array<void*, 3>{used[0].data(), used[1].data(), used[2].data()},
                      spare);
  });
  if (operands.staged_bytes(operands.written) > 0)
    copy_into(operands.arrays[operands.written], used[operands.written]);
}

const char* declines(const call::Convolution& call) {
  if (call.bias.defined() && !suits_depthwise(call)) return "cuDNN adds no bias";
  return unless(has_convolution(context(call.x.device()).architecture, cudnnGetVersion(),
                                call.x.dtype(), call.x.rank() - 2),
                "cuDNN has none of this type here");
}

bool can_plan(const call::Convolution& call) {
  return suits_depthwise(call) ||
         with_plan(call, [](const Cudnn&, const Plan* plan) { return plan != nullptr; });
}

int64_t workspace_bytes(const call::Convolution& call) {
  if (suits_depthwise(call)) return depthwise_workspace(call);
  const Operands operands(call);
  return operands.staged_bytes(0) + operands.staged_bytes(1) + operands.staged_bytes(2) +
         with_plan(call,
                   [](const Cudnn&, const Plan* plan) { return planned(plan).workspace_bytes(); });
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Convolution>() = {
      .run = convolve, .declines = declines, .workspace = workspace_bytes, .has_plan = can_plan};
});

}  // namespace reel::cuda
