// `map` for small work, bound by the launch. A thread runs the program for one element, and holds
// each step's value in a 64-bit word.
#include <reel/backends/cuda/codegen/map.hpp>
#include <reel/backends/cuda/codegen/narrow_math.hpp>
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/cuda/runtime/lanes.cuh>

namespace reel::cuda {
namespace {

struct Work {
  Program program;
  Layout layout;
  void* data[Program::max_operands];
  unsigned count;
};

template <class T>
__device__ T from_word(uint64_t word) {
  T value;
  memcpy(&value, &word, sizeof(T));
  return value;
}

template <class T>
__device__ uint64_t to_word(T value) {
  uint64_t word = 0;
  memcpy(&word, &value, sizeof(T));
  return word;
}

// `Layout::offset`, with the cheaper 32-bit division.
__device__ int64_t offset_of(const Layout& layout, int operand, unsigned position) {
  int64_t offset = 0;
  for (int axis = 0; axis + 1 < layout.rank; ++axis) {
    const auto size = static_cast<unsigned>(layout.sizes[axis]);
    offset += position % size * layout.strides[operand][axis];
    position /= size;
  }
  return offset + position * layout.strides[operand][layout.rank - 1];
}

template <class T>
__device__ uint64_t cast(T value, DType type) {
  switch (type) {
#define REEL_CAST(name, Stored, Lane) \
  case DType::name:                   \
    return to_word(static_cast<Lane>(static_cast<Stored>(scalar::convert<Lane>(value))));
    REEL_DTYPES(REEL_CAST)
#undef REEL_CAST
  }
  return 0;
}

template <class T>
__device__ uint64_t compute(const Program::Step& step, T a, T b) {
  switch (step.op) {
#define REEL_CASE(name, arguments, domain, value)                 \
  case Scalar::name:                                              \
    if constexpr (scalar::defined_for<scalar::Domain::domain, T>) \
      return to_word(scalar::name(a, b));                         \
    break;
    REEL_SCALARS(REEL_CASE)
#undef REEL_CASE
    default:
      return cast(a, step.type);
  }
  return 0;
}

__device__ uint64_t run_step(const Work& work, const Program::Step& step, const uint64_t* values,
                             unsigned position) {
  if (step.op == Scalar::constant) return work.program.constants[step.a];
  if (step.op == Scalar::position) return position;
  if (step.op == Scalar::where) return values[values[step.c] != 0 ? step.a : step.b];
  if (step.op == Scalar::load) {
    const int64_t at = offset_of(work.layout, step.a, position);
    return with_lane(lane_of(step.type), [&](auto zero) {
      return to_word(load_lane<decltype(zero)>(work.data[step.a], at, step.type));
    });
  }
  if (has_narrow_form(step.op, step.type))
    return to_word(narrow(step.op, from_word<float>(values[step.a])));
  return with_lane(lane_of(work.program.steps[step.a].type), [&](auto zero) {
    using T = decltype(zero);
    return compute(step, from_word<T>(values[step.a]), from_word<T>(values[step.b]));
  });
}

__global__ void interpret(const __grid_constant__ Work work) {
  await_turn();
  const auto position = static_cast<unsigned>(thread_index());
  if (position >= work.count) return;
  const Program& program = work.program;
  uint64_t values[Program::max_steps];
  for (int i = 0; i < program.step_count; ++i)
    values[i] = run_step(work, program.steps[i], values, position);
  for (int k = 0; k < program.output_count; ++k) {
    const int operand = program.input_count + k;
    const int64_t at = offset_of(work.layout, operand, position);
    const DType type = program.steps[program.results[k]].type;
    with_lane(lane_of(type), [&](auto zero) {
      store_lane(work.data[operand], at, type,
                 from_word<decltype(zero)>(values[program.results[k]]));
    });
  }
}

}  // namespace

void interpret_map(const Context& gpu, const call::Map& call, const Layout& layout) {
  Work work{call.program, layout, {}, static_cast<unsigned>(call.outputs[0].numel())};
  void** data = work.data;
  for (const Array& input : call.inputs) *data++ = input.data();
  for (const Array& output : call.outputs) *data++ = output.data();
  launch_each(gpu, interpret, work.count, work);
}

}  // namespace reel::cuda
