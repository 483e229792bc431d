#include <algorithm>
#include <reel/compiler/passes/programs.hpp>
#include <reel/compiler/trace/translation.hpp>

namespace reel::compiler {
namespace {

// Not a few rows of a large data set, nor borrowed memory, whose size is not known.
bool is_worth_copying(const Trace::Source& source) {
  return !source.is_written && source.bytes > 0 &&
         source.bytes <= 2 * source.bytes_read + (64 << 10);
}

std::optional<call::Fused> program_of(Task& task) {
  if (const auto* map = task.as<call::Map>()) return as_program(*map);
  if (const auto* copy = task.as<call::Copy>()) return as_program(*copy);
  if (const auto* fused = task.as<call::Fused>()) return *fused;
  return std::nullopt;
}

}  // namespace

Array all_of(std::shared_ptr<Buffer> buffer) {
  const DType type = buffer->bytes() % 4 == 0 ? DType::int32 : DType::uint8;
  return Array::whole(std::move(buffer), type);
}

Translation::Translation(const Trace& trace, const std::vector<bool>& variable)
    : trace_(trace), variable_(variable), stand_ins_(trace.sources.size()) {
  for (size_t i = 0; i < trace.sources.size(); ++i) add_source(i);
  for (size_t i = 0; i < trace.arguments.size(); ++i) {
    const auto& [source, given] = trace.arguments[i];
    inputs.push_back({Input::Kind::argument, i,
                      Array::view(stand_ins_[source], 0, given.shape(),
                                  contiguous_strides(given.shape()), given.dtype())});
  }
  for (size_t i = 0; i < trace.calls.size(); ++i) add_call(i);
  for (const size_t source : trace.survivors) results.push_back(all_of(stand_ins_[source]));
}

void Translation::add_source(size_t index) {
  const Trace::Source& source = trace_.sources[index];
  if (!source.captured) {
    new_stand_in(index);
  } else if (source.identity && variable_[*source.identity] && !variable_[*source.identity + 1] &&
             is_worth_copying(source)) {
    inputs.push_back({Input::Kind::captured, index, all_of(new_stand_in(index))});
  } else {
    source_of_[source.captured.get()] = index;
  }
}

std::shared_ptr<Buffer> Translation::new_stand_in(size_t source) {
  const Trace::Source& original = trace_.sources[source];
  stand_ins_[source] = std::make_shared<Buffer>(original.device, original.bytes, Buffer::Planned());
  source_of_[stand_ins_[source].get()] = source;
  return stand_ins_[source];
}

void Translation::add_call(size_t index) {
  const Trace::Call& call = trace_.calls[index];
  std::unique_ptr<Task> task = call.make(trace_.names.c_str() + call.name);
  task->read(TraceReader(trace_, index, stand_ins_));
  bool is_live = false;
  for (const auto& [array, reads, writes] : task->uses()) {
    const size_t source = source_of_.at(&array->buffer());
    if (!array->buffer().is_planned()) {
      const std::optional<size_t> identity = trace_.sources[source].identity;
      is_live |= identity && variable_[*identity];
    } else if (!reads && fills_buffer(*array)) {
      *array = array->in_buffer(new_stand_in(source), array->dtype());
    }
  }
  std::optional<call::Fused> program = program_of(*task);
  const size_t constants = program ? program->program.constant_count : 0;
  for (size_t i = call.value + constants; i < call.value_end; ++i) is_live |= variable_[i];
  if (is_live || (program && !load_constants(*program, call))) {
    task->live = index;
  } else if (program) {
    task = make_task(*program, task->name);
  }
  tasks.push_back(std::move(task));
}

bool Translation::load_constants(call::Fused& program, const Trace::Call& call) {
  const Device device = program.first().device();
  const size_t before = numbers.size();
  const std::optional<call::Fused> loading = with_loaded_constants(program, [&](int k) {
    return variable_[call.value + k] ? place_of_number(call.value + k, device) : Array();
  });
  if (numbers.size() == before) return true;
  if (!loading || refusal(device, *loading) != nullptr) return false;
  program = *loading;
  return true;
}

// Work on another device than the step's may yet be dropped, so each has a block of numbers.
Array Translation::place_of_number(size_t value, Device device) {
  auto block = std::ranges::find_if(inputs, [&](const Input& input) {
    return input.kind == Input::Kind::numbers && input.place.device() == device;
  });
  if (block == inputs.end()) {
    const int64_t bytes = 8 * std::ranges::count(variable_, true);
    block = inputs.insert(
        block,
        {Input::Kind::numbers, 0,
         Array::whole(std::make_shared<Buffer>(device, bytes, Buffer::Planned()), DType::int64)});
  }
  numbers.push_back(value);
  return block->place.slice(0, std::ssize(numbers) - 1, std::ssize(numbers));
}

}  // namespace reel::compiler
