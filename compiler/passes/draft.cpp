#include <algorithm>
#include <reel/compiler/passes/draft.hpp>
#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {

using Step = Program::Step;

bool is_exact(const Step& step) {
  return step.type == lane_of(step.type) || step.op == Scalar::cast || step.reads_input();
}

void Draft::append(const call::Fused& part) {
  const Program& program = part.program;
  std::array<uint8_t, Program::max_steps> place{};
  for (int i = 0; i < program.step_count; ++i) {
    Step step = program.steps[i];
    step.for_arguments([&](uint8_t& argument) { argument = place[argument]; });
    if (step.reads_input()) {
      const Array& x = part.inputs[step.a];
      place[i] = step.op == Scalar::load ? load(x) : gather(x, step.b);
    } else {
      place[i] =
          step.op == Scalar::constant ? constant(program.constants[step.a], step.type) : add(step);
    }
  }
  const uint8_t* result = program.results;
  for (const Array& output : part.outputs) write(output, place[*result++]);
  for (const Array& sums : part.sums) sums_.push_back({sums, place[*result++]});
}

uint8_t Draft::add(Step step) {
  const auto same = std::ranges::find_if(steps_, [&](const Step& old) {
    return old.op == step.op && old.type == step.type && old.a == step.a && old.b == step.b &&
           old.c == step.c;
  });
  const auto place = static_cast<uint8_t>(same - steps_.begin());
  if (same == steps_.end()) steps_.push_back(step);
  return place;
}

uint8_t Draft::input(const Array& x) {
  const auto known =
      std::ranges::find_if(inputs_, [&](const Array& old) { return same_view(old, x); });
  const auto place = static_cast<uint8_t>(known - inputs_.begin());
  if (known == inputs_.end()) inputs_.push_back(x);
  return place;
}

uint8_t Draft::load(const Array& x) {
  for (const auto& [output, step] : outputs_) {
    if (!same_view(output, x)) continue;
    return is_exact(steps_[step]) ? step : add({Scalar::cast, x.dtype(), step, step, 0});
  }
  return add({Scalar::load, x.dtype(), input(x), 0, 0});
}

uint8_t Draft::gather(const Array& x, uint8_t offset) {
  return add({Scalar::gather, x.dtype(), input(x), offset, 0});
}

uint8_t Draft::constant(uint64_t bits, DType type) {
  const auto known = std::ranges::find(constants_, bits);
  const auto place = static_cast<uint8_t>(known - constants_.begin());
  if (known == constants_.end()) constants_.push_back(bits);
  return add({Scalar::constant, type, place, 0, 0});
}

void Draft::write(const Array& output, uint8_t step) {
  std::erase_if(outputs_, [&](const Result& old) { return same_view(old.array, output); });
  outputs_.push_back({output, step});
}

std::optional<call::Fused> Draft::finish(const Wanted& wanted) {
  std::vector<bool> needed(steps_.size());
  for (std::vector<Result>* results : {&outputs_, &sums_}) {
    std::erase_if(*results, [&](const Result& result) { return !wanted(result.array); });
    for (const Result& result : *results) needed[result.step] = true;
  }
  for (size_t i = steps_.size(); i-- > 0;) {
    if (needed[i]) steps_[i].for_arguments([&](uint8_t argument) { needed[argument] = true; });
  }
  call::Fused call{};
  Program& program = call.program;
  std::vector<uint8_t> place(steps_.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (!needed[i]) continue;
    Step step = steps_[i];
    step.for_arguments([&](uint8_t& argument) { argument = place[argument]; });
    if (program.step_count == Program::max_steps) return std::nullopt;
    if (step.reads_input())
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

}  // namespace reel::compiler
