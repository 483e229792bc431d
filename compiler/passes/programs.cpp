#include <algorithm>
#include <reel/compiler/passes/programs.hpp>
#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {

using Step = Program::Step;

bool is_gathered(const call::Fused& call, const Array& input) {
  return std::any_of(
      call.program.steps, call.program.steps + call.program.step_count,
      [&](Step step) { return step.op == Scalar::gather && &call.inputs[step.a] == &input; });
}

call::Fused pruned(const call::Fused& call, const Wanted& wanted) {
  Draft draft;
  draft.append(call);
  const std::optional<call::Fused> result = draft.finish(wanted);
  return result && !(result->inputs.empty() && result->outputs.empty()) ? *result : call;
}

std::optional<call::Fused> reshaped(call::Fused call, const Shape& shape) {
  if (shape == call.shape()) return call;
  if (call.has_rows() && (shape.empty() || shape.back() != call.shape().back() ||
                          call::group_axes(shape, call.groups()) < 0))
    return std::nullopt;
  for (std::vector<Array>* arrays : {&call.inputs, &call.outputs}) {
    for (Array& x : *arrays) {
      const std::optional<Array> view = x.try_view(shape);
      if (!view) return std::nullopt;
      x = *view;
    }
  }
  return call;
}

// A constant is not rounded to a narrow type unless it is stored, so it is loaded as its lane type.
std::optional<call::Fused> with_loaded_constants(call::Fused call,
                                                 const std::function<Array(int)>& place_of) {
  Program& program = call.program;
  const Shape shape = call.shape();
  for (uint8_t i = 0; i < program.step_count; ++i) {
    const Step old = program.steps[i];
    const Array place = old.op == Scalar::constant ? place_of(old.a) : Array();
    if (!place.defined()) continue;
    if (program.input_count + program.output_count == Program::max_operands ||
        program.step_count == Program::max_steps)
      return std::nullopt;
    const DType lane = lane_of(old.type);
    call.inputs.push_back(place.reinterpret(lane).select(0, 0).expand(shape));
    program.steps[i] = {Scalar::load, lane, program.input_count++, 0, 0};
    if (lane == old.type) continue;
    std::replace(program.results, program.results + program.output_count, i, program.step_count);
    program.steps[program.step_count++] = {Scalar::cast, old.type, i, i, 0};
  }
  return call;
}

Array planned_array(const Shape& shape, DType type, Device device) {
  return Array::view(
      std::make_shared<Buffer>(device, shape.product() * size_of(type), Buffer::Planned()), 0,
      shape, contiguous_strides(shape), type);
}

call::Fused filling(const Array& x, Number value) {
  call::Fused fused{.outputs = {x}};
  fused.program.constants[0] = value.lane_bits(x.dtype());
  fused.program.steps[0] = {Scalar::constant, x.dtype(), 0, 0, 0};
  fused.program.step_count = fused.program.constant_count = fused.program.output_count = 1;
  return fused;
}

call::Fused as_program(const call::Map& call) {
  return {call.program,
          {call.inputs.begin(), call.inputs.end()},
          {call.outputs.begin(), call.outputs.end()}};
}

call::Fused as_program(const call::Copy& call) { return call::Fused::copying(call.from, call.to); }

std::optional<call::Fused> as_program(const call::Random& call) {
  if (call.out.dtype() == DType::uint32) return std::nullopt;
  Draft draft;
  const uint8_t seed = draft.load(call.state.select(0, 0).expand(call.out.shape()));
  const uint8_t counted = draft.load(call.state.select(0, 1).expand(call.out.shape()));
  const uint8_t draw = draft.add(
      {Scalar::add, DType::uint64, counted, draft.constant(call.skipped, DType::uint64), 0});
  uint8_t value = draft.add({Scalar::uniform, DType::float32, seed, draw, 0});
  if (call.out.dtype() == DType::boolean) {
    const uint8_t limit =
        draft.constant(Number(call.probability).lane_bits(DType::float32), DType::float32);
    value = draft.add({Scalar::less, DType::boolean, value, limit, 0});
  }
  draft.write(call.out, value);
  return draft.finish();
}

std::optional<call::Fused> as_program(const call::Reduce& call) {
  if (call.op == Scalar::logaddexp || call.out.dtype() != DType::float32 || call.x.size(1) < 2 ||
      call.out.size(1) != 1 || call.out.size(2) != 1) {
    return std::nullopt;
  }
  Draft draft;
  const Array rows = call.x.select(2, 0);
  const uint8_t x = draft.load(rows);
  draft.write(call.out.select(2, 0).expand(rows.shape()),
              draft.add({Scalar::row_total, DType::float32, x, x, static_cast<uint8_t>(call.op)}));
  return draft.finish();
}

std::optional<call::Fused> as_program(const call::Gather& call) {
  if (call.x.numel() == 0 || call.index.strides().back() != 0 || call.out.size(-1) < 8)
    return std::nullopt;
  Draft draft;
  const auto with = [&](Scalar op, uint8_t step, int64_t number) {
    return draft.add({op, DType::int64, step, draft.constant(number, DType::int64), 0});
  };
  const uint8_t index = with(Scalar::minimum, with(Scalar::maximum, draft.load(call.index), 0),
                             call.x.size(call.axis) - 1);
  const Array firsts = Array::view(call.x.shared_buffer(), call.x.offset(), call.out.shape(),
                                   call.x.strides().with(call.axis, 0), call.x.dtype());
  draft.write(call.out, draft.gather(firsts, with(Scalar::mul, index, call.x.stride(call.axis))));
  return draft.finish();
}

// It gathers from the index itself, so that it does not keep `x` from being fused away.
call::Gather check_of(call::Gather call) {
  Shape sizes = call.index.shape();
  for (int axis = 0; axis < sizes.size(); ++axis) {
    if (call.index.stride(axis) == 0) call.index = call.index.slice(axis, 0, sizes[axis] = 1);
  }
  call.x = Array::view(call.index.shared_buffer(), call.index.offset(),
                       sizes.with(call.axis, call.x.size(call.axis)), Dims::filled(sizes.size(), 0),
                       DType::int64);
  call.out = planned_array(sizes, DType::int64, call.out.device());
  return call;
}

}  // namespace reel::compiler
