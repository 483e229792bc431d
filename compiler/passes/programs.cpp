#include <algorithm>
#include <array>
#include <reel/compiler/passes/programs.hpp>
#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {
namespace {

using Step = Program::Step;

// Calls `f` on each field that names an earlier step.
template <class F>
void for_arguments(Step& step, F f) {
  if (step.op == Scalar::load || step.op == Scalar::constant || step.op == Scalar::position) return;
  f(step.a);
  f(step.b);
  if (step.op == Scalar::where) f(step.c);
}

// A program under construction, in which no step appears twice. It may grow past the limits of a
// `Program`, since `finish` keeps only what the results need.
class Draft {
 public:
  // What it loads from an earlier output is taken from that output's step.
  void append(const call::Fused& part) {
    const Program& program = part.program;
    std::array<uint8_t, Program::max_steps> place{};
    for (int i = 0; i < program.step_count; ++i) {
      Step step = program.steps[i];
      for_arguments(step, [&](uint8_t& argument) { argument = place[argument]; });
      if (step.op == Scalar::load) {
        place[i] = load(part.inputs[step.a]);
      } else {
        place[i] = step.op == Scalar::constant ? constant(program.constants[step.a], step.type)
                                               : add(step);
      }
    }
    const uint8_t* result = program.results;
    for (const Array& output : part.outputs) write(output, place[*result++]);
    for (const Array& sums : part.sums) sums_.push_back({sums, place[*result++]});
  }

  uint8_t add(Step step) {
    const auto same = std::ranges::find_if(steps_, [&](const Step& old) {
      return old.op == step.op && old.type == step.type && old.a == step.a && old.b == step.b &&
             old.c == step.c;
    });
    const auto place = static_cast<uint8_t>(same - steps_.begin());
    if (same == steps_.end()) steps_.push_back(step);
    return place;
  }

  uint8_t load(const Array& x) {
    for (const auto& [output, step] : outputs_) {
      if (!same_view(output, x)) continue;
      const bool exact = x.dtype() == lane_of(x.dtype()) || steps_[step].op == Scalar::cast ||
                         steps_[step].op == Scalar::load;
      return exact ? step
                   : add({Scalar::cast, x.dtype(), step, step, 0});  // as a store would round it
    }
    const auto known =
        std::ranges::find_if(inputs_, [&](const Array& old) { return same_view(old, x); });
    const auto input = static_cast<uint8_t>(known - inputs_.begin());
    if (known == inputs_.end()) inputs_.push_back(x);
    return add({Scalar::load, x.dtype(), input, 0, 0});
  }

  uint8_t constant(uint64_t bits, DType type) {
    const auto known = std::ranges::find(constants_, bits);
    const auto place = static_cast<uint8_t>(known - constants_.begin());
    if (known == constants_.end()) constants_.push_back(bits);
    return add({Scalar::constant, type, place, 0, 0});
  }

  void write(const Array& output, uint8_t step) {
    std::erase_if(outputs_, [&](const Result& old) { return same_view(old.array, output); });
    outputs_.push_back({output, step});
  }

  std::optional<call::Fused> finish(const Wanted& wanted) {
    std::vector<bool> needed(steps_.size());
    for (std::vector<Result>* results : {&outputs_, &sums_}) {
      std::erase_if(*results, [&](const Result& result) { return !wanted(result.array); });
      for (const Result& result : *results) needed[result.step] = true;
    }
    for (size_t i = steps_.size(); i-- > 0;) {
      if (needed[i]) for_arguments(steps_[i], [&](uint8_t argument) { needed[argument] = true; });
    }
    call::Fused call{};
    Program& program = call.program;
    std::vector<uint8_t> place(steps_.size());
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (!needed[i]) continue;
      Step step = steps_[i];
      for_arguments(step, [&](uint8_t& argument) { argument = place[argument]; });
      if (program.step_count == Program::max_steps) return std::nullopt;
      if (step.op == Scalar::load)
        call.inputs.push_back(inputs_[std::exchange(step.a, program.input_count++)]);
      if (step.op == Scalar::constant) {
        if (program.constant_count == Program::max_constants) return std::nullopt;
        program.constants[program.constant_count] = constants_[step.a];
        step.a = program.constant_count++;
      }
      place[i] = program.step_count;
      program.steps[program.step_count++] = step;
    }
    if (call.inputs.size() + outputs_.size() + sums_.size() > Program::max_operands)
      return std::nullopt;
    for (const std::vector<Result>* results : {&outputs_, &sums_}) {
      for (const Result& result : *results) {
        (results == &sums_ ? call.sums : call.outputs).push_back(result.array);
        program.results[program.output_count++] = place[result.step];
      }
    }
    return call;
  }

 private:
  struct Result {
    Array array;
    uint8_t step;
  };

  std::vector<Step> steps_;
  std::vector<uint64_t> constants_;
  std::vector<Array> inputs_;
  std::vector<Result> outputs_, sums_;
};

// From the first byte of the buffer that it touches, to just past the last.
std::pair<int64_t, int64_t> extent_of(const Array& x) {
  std::pair extent{x.offset(), x.offset() + size_of(x.dtype())};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t reach = (x.size(axis) - 1) * x.stride(axis) * size_of(x.dtype());
    (reach < 0 ? extent.first : extent.second) += reach;
  }
  return extent;
}

bool may_overlap(const Array& a, const Array& b) {
  if (&a.buffer() != &b.buffer()) return false;
  const auto [a_begin, a_end] = extent_of(a);
  const auto [b_begin, b_end] = extent_of(b);
  return a_begin < b_end && b_begin < a_end;
}

bool repeats(const Array& x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) > 1 && x.stride(axis) == 0) return true;
  }
  return false;
}

// Whether `other` touches what `writer` writes, except element for element.
bool disturbs(const call::Fused& writer, const call::Fused& other, bool writer_is_first) {
  for (const std::vector<Array>* touched : {&other.inputs, &other.outputs, &other.sums}) {
    for (const Array& x : *touched) {
      const auto overlaps = [&](const Array& written) { return may_overlap(written, x); };
      const auto clashes = [&](const Array& written) {
        return overlaps(written) && !(same_view(written, x) && (writer_is_first || !repeats(x)));
      };
      if (std::ranges::any_of(writer.sums, overlaps) ||
          std::ranges::any_of(writer.outputs, clashes))
        return true;
    }
  }
  return false;
}

bool has_operands(const call::Fused& call) { return !call.inputs.empty() || !call.outputs.empty(); }

bool always(const Array& /*unused*/) { return true; }

}  // namespace

call::Fused pruned(const call::Fused& call, const Wanted& wanted) {
  Draft draft;
  draft.append(call);
  const std::optional<call::Fused> result = draft.finish(wanted);
  return result && has_operands(*result) ? *result : call;
}

std::optional<call::Fused> reshaped(call::Fused call, const Shape& shape) {
  if (shape == call.shape()) return call;
  if (call.has_rows() && (shape.empty() || shape.back() != call.shape().back()))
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

std::optional<call::Fused> joined(const call::Fused& first, const call::Fused& second,
                                  const Wanted& wanted) {
  if (first.first().numel() != second.first().numel()) return std::nullopt;
  for (const Shape& shape : {second.shape(), first.shape()}) {
    const std::optional<call::Fused> a = reshaped(first, shape);
    const std::optional<call::Fused> b = reshaped(second, shape);
    if (!a || !b || disturbs(*a, *b, true) || disturbs(*b, *a, false)) continue;
    Draft draft;
    draft.append(*a);
    draft.append(*b);
    std::optional<call::Fused> result = draft.finish(wanted);
    if (result && has_operands(*result)) return result;
  }
  return std::nullopt;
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
      std::make_shared<Buffer>(device, shape.product() * size_of(type), Buffer::Planned()), 0, shape,
      contiguous_strides(shape), type);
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

call::Fused as_program(const call::Copy& call) {
  call::Fused fused{.inputs = {call.from}, .outputs = {call.to}};
  fused.program.steps[0] = {Scalar::load, call.from.dtype(), 0, 0, 0};
  fused.program.step_count = fused.program.input_count = fused.program.output_count = 1;
  return fused;
}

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
  return draft.finish(always);
}

std::optional<call::Fused> as_program(const call::Reduce& call) {
  if (call.op != Scalar::add || call.out.dtype() != DType::float32 || call.x.size(1) < 2 ||
      call.out.size(1) != 1 || call.out.size(2) != 1) {
    return std::nullopt;
  }
  Draft draft;
  const Array rows = call.x.select(2, 0);
  const uint8_t x = draft.load(rows);
  draft.write(call.out.select(2, 0).expand(rows.shape()),
              draft.add({Scalar::row_sum, DType::float32, x, x, 0}));
  return draft.finish(always);
}

}  // namespace reel::compiler
