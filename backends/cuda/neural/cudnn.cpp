#include <algorithm>
#include <array>
#include <numeric>
#include <reel/backends/cuda/neural/cudnn.hpp>
#include <utility>

namespace reel::cuda {
namespace {

void check_cudnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 256> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  fail("cuDNN failed: ", cudnnGetErrorString(status), " ", detail.data());
}

// Returns how many elements were written.
int64_t get(const Descriptor& descriptor, cudnnBackendAttributeName_t name,
            cudnnBackendAttributeType_t type, int64_t room, void* values) {
  int64_t count = 0;
  check_cudnn(cudnnBackendGetAttribute(descriptor.get(), name, type, room, &count, values));
  return room > 0 ? std::min(count, room) : count;
}

std::vector<Descriptor> ranked_configurations(const Descriptor& graph,
                                              cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristics.try_finalize()) return {};
  int64_t count =
      get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  std::vector<Descriptor> configurations;
  std::vector<cudnnBackendDescriptor_t> handles;
  handles.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    handles.push_back(configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get());
  }
  if (count > 0) {
    count = get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count,
                static_cast<void*>(handles.data()));
  }
  configurations.erase(configurations.begin() + count, configurations.end());
  return configurations;
}

// On float32, tensor cores mean TF32. Compiling at run time would cost up to a second a shape, and
// the depthwise engine that does so is not repeatable in cuDNN 9.23.
bool is_suitable(const Descriptor& configuration, DType type, int64_t faulty) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
      static_cast<void*>(&handle));
  int64_t index = 0;
  get(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index);
  if (index == faulty) return false;
  std::array<cudnnBackendNumericalNote_t, 32> numerical{};
  std::array<cudnnBackendBehaviorNote_t, 32> behaviour{};
  const int64_t numerical_count =
      get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, numerical.size(),
          numerical.data());
  const int64_t behaviour_count = get(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                      CUDNN_TYPE_BEHAVIOR_NOTE, behaviour.size(), behaviour.data());
  const auto inexact = [type](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) return !tuning().unordered_sums;
    return note != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP &&
           (note != CUDNN_NUMERICAL_NOTE_TENSOR_CORE || (type == DType::float32 && !tuning().tf32));
  };
  return std::none_of(numerical.begin(), numerical.begin() + numerical_count, inexact) &&
         std::count(behaviour.begin(), behaviour.begin() + behaviour_count,
                    CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

}  // namespace

Cudnn::Cudnn() { check_cudnn(cudnnCreate(&handle)); }

void Cudnn::use(cudaStream_t wanted) {
  if (std::exchange(stream, wanted) != wanted) check_cudnn(cudnnSetStream(handle, wanted));
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t handle = nullptr;
  check_cudnn(cudnnBackendCreateDescriptor(type, &handle));
  handle_.reset(handle, cudnnBackendDestroyDescriptor);
}

Descriptor Descriptor::tensor(int64_t id, DType type, const Dims& sizes, const Dims& strides) {
  const cudnnDataType_t narrow = type == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           type == DType::float32 ? CUDNN_DATA_FLOAT : narrow)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .finalize();
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                            int64_t count, const void* values) {
  check_cudnn(cudnnBackendSetAttribute(get(), name, type, count, values));
  return *this;
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const Dims& values) {
  return set(name, CUDNN_TYPE_INT64, values.size(), values.begin());
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const Descriptor& part) {
  parts_.push_back(part);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
}

Descriptor& Descriptor::finalize() {
  check_cudnn(cudnnBackendFinalize(get()));
  return *this;
}

bool Descriptor::try_finalize() { return cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }

std::vector<GraphPlan> GraphPlan::best(const Cudnn& cudnn, const Descriptor& operation, DType type,
                                       size_t most, int64_t faulty) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn.handle)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .finalize();
  std::vector<GraphPlan> plans;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : ranked_configurations(graph, mode)) {
      if (plans.size() == most || !is_suitable(configuration, type, faulty)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn.handle)
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (plan.try_finalize()) plans.push_back(GraphPlan(plan));
    }
    if (!plans.empty()) return plans;
  }
  fail("cuDNN has no exact and repeatable engine for this operation");
}

GraphPlan::GraphPlan(Descriptor plan) : plan_(std::move(plan)) {
  get(plan_, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_bytes_);
}

void GraphPlan::run(const Cudnn& cudnn, std::span<void* const> data, void* workspace) const {
  Dims ids;
  for (int i = 0; i < std::ssize(data); ++i) ids.push_back(i);
  Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(data),
           static_cast<const void*>(data.data()))
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize();
  check_cudnn(cudnnBackendExecute(cudnn.handle, plan_.get(), arguments.get()));
}

}  // namespace reel::cuda
