#include <algorithm>
#include <atomic>
#include <future>
#include <reel/compiler/passes/dead_work.hpp>
#include <reel/compiler/passes/early_gathers.hpp>
#include <reel/compiler/passes/footprint.hpp>
#include <reel/compiler/passes/fusion.hpp>
#include <reel/compiler/passes/head_start.hpp>
#include <reel/compiler/passes/recomputation.hpp>
#include <reel/compiler/passes/repeats.hpp>
#include <reel/compiler/run/explanation.hpp>
#include <reel/compiler/run/step.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/map.hpp>
#include <unordered_set>

namespace reel::compiler {
namespace {

using Input = Translation::Input;

// A shorter step is traced in less time than a second graph costs.
constexpr size_t least_calls_for_head_start = 128;

void drop_unread(std::vector<Input>& inputs, Tasks& tasks) {
  std::unordered_set<const Buffer*> used;
  for (const std::unique_ptr<Task>& task : tasks) {
    for (const Use& use : task->uses()) used.insert(&use.array->buffer());
  }
  std::erase_if(inputs, [&](const Input& input) {
    return input.kind != Input::Kind::argument && !used.contains(&input.place.buffer());
  });
}

Device device_of(Tasks& tasks, const std::vector<Input>& inputs,
                 const std::vector<Array>& results) {
  std::optional<Device> device;
  const auto check = [&](const Array& x, const std::string& what) {
    if (device.value_or(x.device()) != x.device())
      fail("compile: a step runs on one device, but this one is on ", *device, ", and ", what,
           " on ", x.device());
    device = x.device();
  };
  for (const Input& input : inputs) {
    if (input.kind == Input::Kind::argument)
      check(input.place, message("is given ", input.place.shape()));
  }
  for (const std::unique_ptr<Task>& task : tasks) {
    const Array& x = *task->uses()[0].array;
    check(x, message("has ", task->name, " of ", x.shape()));
  }
  for (const Array& x : results) check(x, "gives or stores a tensor");
  return device.value_or(Device::cpu());
}

}  // namespace

std::byte* Arena::reserve(Device device, int64_t bytes) {
  auto block = std::ranges::find(blocks_, device, &Buffer::device);
  if (block != blocks_.end() && (*block)->bytes() >= bytes) return (*block)->data();
  if (block != blocks_.end()) blocks_.erase(block);
  auto larger = std::make_unique<Buffer>(device, std::max<int64_t>(bytes, 1), Buffer::Planned());
  larger->allocate(true);
  return blocks_.emplace_back(std::move(larger))->data();
}

bool Arena::holds(const std::byte* memory, int64_t bytes) const {
  return std::ranges::any_of(blocks_, [&](const auto& block) {
    return block->data() == memory && block->bytes() >= bytes;
  });
}

Step::Step(const Trace& trace, int64_t memory_limit, const Step* earlier)
    : form_(trace.form()),
      values_(trace.values),
      variable_(values_.size()),
      declined_(trace.declined) {
  for (size_t i = 0; i < values_.size() && earlier != nullptr; ++i)
    variable_[i] = earlier->variable_[i] || earlier->values_[i] != values_[i];
  for (const Trace::Source& source : trace.sources) {
    if (!source.captured) continue;
    if (!source.identity) {
      weights_.push_back(source.captured);
    } else if (source.serial > trace.first_serial && source.captured.use_count() == 1) {
      variable_[*source.identity] = true;  // the step has uploaded it, and will upload another
    }
  }
  take({trace, variable_}, trace.calls.size(), memory_limit);
  prepare();
}

// What is dead does not count for the device, such as a copy of another's random state.
void Step::take(Translation translation, size_t traced_calls, int64_t memory_limit) {
  tasks_ = std::move(translation.tasks);
  inputs_ = std::move(translation.inputs);
  numbers_ = std::move(translation.numbers);
  results_ = std::move(translation.results);
  drop_dead_work(tasks_, results_);
  device_ = device_of(tasks_, inputs_, results_);
  drop_repeats(tasks_, results_);
  fuse(tasks_, results_, fault_flag(device_));
  fold_constants(tasks_, device_);
  drop_unread(inputs_, tasks_);
  begin_gathers_early(tasks_, fault_flag(device_));
  std::vector<Array> late;
  for (const Input& input : inputs_) {
    if (input.kind != Input::Kind::argument) late.push_back(input.place);
  }
  if (table(device_).capture != nullptr && traced_calls >= least_calls_for_head_start)
    head_start_ = give_head_start(tasks_, late, fault_flag(device_));
  plan_memory();
  if (memory_limit > 0) fit_into(memory_limit);
  for (const std::unique_ptr<Task>& task : tasks_) {
    if (const std::optional<size_t> call = task->live) live_.emplace_back(task.get(), *call);
  }
}

// Workspaces come last, since a joined call may need another size.
void Step::plan_memory() {
  for (const std::unique_ptr<Task>& task : tasks_) {
    if (!task->live) task->add_workspace(device_, true);
  }
  std::vector<Array> places(inputs_.size());
  std::ranges::transform(inputs_, places.begin(), &Input::place);
  plan_ = {tasks_, places, results_, device_};
}

// The block is larger than the buffers that are in use at one time, by the gaps between them.
void Step::fit_into(int64_t limit) {
  for (int64_t aim = limit; plan_.bytes > limit;) {
    head_start_ = 0;
    const int64_t before = plan_.bytes;
    const int64_t reached = recompute_to_fit(tasks_, results_, aim);
    plan_memory();
    if (reached > aim && plan_.bytes >= before) {
      fail("compile: the memory limit is ",
           limit >> 20 > 0 ? message(limit >> 20, " MiB") : message(limit, " bytes"),
           ", but even with recomputing the step needs ", ceil_div(before, 1 << 20),
           " MiB; raise the limit, or take smaller batches");
    }
    aim = std::min(aim, reached) - std::max((plan_.bytes - limit) / 2, limit / 128) - 1;
  }
}

// On a GPU, this is where kernels are compiled.
void Step::prepare() const {
  if (device_.is_cpu()) return;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < tasks_.size(); i = next++) {
      if (!tasks_[i]->live) tasks_[i]->prepare(device_);
    }
  };
  std::vector<std::future<void>> workers;
  for (unsigned i = 0; i < std::clamp(std::thread::hardware_concurrency(), 1U, 16U); ++i)
    workers.push_back(std::async(std::launch::async, work));
  for (std::future<void>& worker : workers) worker.get();
}

std::string Step::explain() const { return explanation(tasks_, declined_); }

bool Step::is_current() const {
  return std::ranges::none_of(
      weights_, [](const auto& buffer) { return buffer->role == Buffer::Role::retired; });
}

bool Step::serves(const Trace& trace) const {
  for (size_t i = 0; i < values_.size(); ++i) {
    if (values_[i] != trace.values[i] && !variable_[i]) return false;
  }
  return true;
}

bool Step::takes(std::span<const Array> arguments) const {
  size_t count = 0;
  for (const auto& [kind, index, place] : inputs_) {
    if (kind != Input::Kind::argument) continue;
    if (++count > arguments.size() || arguments[index].shape() != place.shape() ||
        arguments[index].dtype() != place.dtype() || arguments[index].device() != device_)
      return false;
  }
  return count == arguments.size();
}

bool Step::start(std::span<const Array> arguments, const Arena& arena) {
  if (head_start_ == 0 || right_guesses_ < needed_guesses_ || pieces_.empty() ||
      !arena.holds(memory_, plan_.bytes) || watchers.profile != nullptr)
    return false;
  for (const auto& [kind, index, place] : inputs_) {
    if (kind == Input::Kind::argument) copy_into(place, arguments[index]);
  }
  pieces_[0]();
  return true;
}

void Step::score_guess(bool was_right, bool had_started) {
  right_guesses_ = was_right ? right_guesses_ + 1 : 0;
  if (had_started && !was_right) needed_guesses_ *= 2;
}

void Step::run(const Trace& trace, Arena& arena, bool has_started) {
  poll_fault(device_);
  if (std::byte* memory = arena.reserve(device_, plan_.bytes); memory != memory_) {
    pieces_.clear();
    memory_ = memory;
    for (const auto& [buffer, offset] : plan_.offsets) buffer->place(memory + offset);
  }
  std::vector<std::shared_ptr<Buffer>> survivors;
  survivors.reserve(results_.size());
  for (const size_t source : trace.survivors)
    survivors.emplace_back(trace.sources[source].planned)->allocate();
  fill_inputs(trace, has_started);
  for (const auto& [task, call] : live_) task->read(TraceReader(trace, call));
  try {
    launch(has_started);
  } catch (...) {
    for (const std::unique_ptr<Task>& task : tasks_) {
      if (const auto* call = task->as<call::Collective>()) call->progress->transport->abandon();
    }
    throw;
  }
  for (size_t i = 0; i < survivors.size(); ++i) copy_into(all_of(survivors[i]), results_[i]);
}

void Step::fill_inputs(const Trace& trace, bool has_started) {
  for (const auto& [kind, index, place] : inputs_) {
    if (kind == Input::Kind::argument) {
      if (!has_started) copy_into(place, trace.arguments[index].given);
    } else if (kind == Input::Kind::captured) {
      copy_into(place, all_of(trace.sources[index].captured));
    } else {
      std::vector<int64_t> values;
      values.reserve(numbers_.size());
      for (const size_t value : numbers_) values.push_back(trace.values[value]);
      table(device_).upload(device_, place.data(), values.data(), 8 * std::ssize(values));
    }
  }
}

// A graph is worth making only for a step that comes again. It launches the same kernels.
void Step::launch(bool has_started) {
  if (!has_started && (!std::exchange(has_run_, true) || table(device_).capture == nullptr ||
                       watchers.profile != nullptr)) {
    for (const std::unique_ptr<Task>& task : tasks_) run_task(device_, *task);
    return;
  }
  if (pieces_.empty()) capture();
  for (size_t i = has_started ? 1 : 0; i < pieces_.size(); ++i) pieces_[i]();
}

void Step::capture() {
  const std::vector<std::vector<size_t>> order = order_of(tasks_, fault_flag(device_));
  std::vector<std::function<void()>> pieces;
  for (size_t next = 0; next < tasks_.size();) {
    if (tasks_[next]->stands_alone()) {
      pieces.emplace_back([this, task = tasks_[next++].get()] { task->run(device_); });
      continue;
    }
    const size_t first = next;
    GraphRequest request{[&](size_t i) { tasks_[first + i]->run(device_); }};
    const size_t end = first < head_start_ ? head_start_ : tasks_.size();
    for (; next < end && !tasks_[next]->stands_alone(); ++next) {
      std::vector<size_t>& after = request.after.emplace_back();
      for (const size_t earlier : order[next]) {
        if (earlier >= first) after.push_back(earlier - first);
      }
    }
    pieces.push_back(table(device_).capture(device_, request));
  }
  pieces_ = std::move(pieces);
}

}  // namespace reel::compiler
