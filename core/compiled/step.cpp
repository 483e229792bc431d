#include <algorithm>
#include <atomic>
#include <future>
#include <reel/core/compiled/optimiser.hpp>
#include <reel/core/compiled/step.hpp>
#include <reel/core/lowered.hpp>
#include <reel/core/map.hpp>

namespace reel::compiled {
namespace {

// What is dead does not count, such as a copy of another device's random state.
Device device_of(Tasks& tasks, const std::vector<Array>& arguments,
                 const std::vector<Array>& results) {
  drop_dead_work(tasks, results);
  std::optional<Device> device;
  const auto check = [&](const Array& x, const std::string& what) {
    if (device.value_or(x.device()) != x.device())
      fail("compile: a step runs on one device, but this one is on ", *device, ", and ", what, " ",
           x.shape(), " on ", x.device());
    device = x.device();
  };
  for (const Array& x : arguments) check(x, "is given");
  for (const std::unique_ptr<Task>& task : tasks)
    check(*task->uses()[0].array, "has " + task->name + " of");
  for (const Array& x : results) check(x, "gives");
  return device.value_or(Device::cpu());
}

// Workspaces come last, since a joined call may need another size. The recorder makes them planned.
Tasks finished(Tasks tasks, const std::vector<Array>& results, const Array& fault_flag) {
  fuse(tasks, results, fault_flag);
  for (const std::unique_ptr<Task>& task : tasks) task->add_workspace(fault_flag.device());
  return tasks;
}

bool is_exchange(Task& task) { return task.as<call::Collective>() != nullptr; }

}  // namespace

std::byte* Arena::reserve(Device device, int64_t bytes) {
  auto block = std::ranges::find(blocks_, device, &Buffer::device);
  if (block != blocks_.end() && (*block)->bytes() >= bytes) return (*block)->data();
  if (block != blocks_.end()) blocks_.erase(block);
  auto larger = std::make_unique<Buffer>(device, std::max<int64_t>(bytes, 1), Buffer::Planned());
  larger->allocate(true);
  return blocks_.emplace_back(std::move(larger))->data();
}

Step::Step(Recorder& recorder, std::vector<Array> arguments, std::vector<Array> results)
    : arguments_(std::move(arguments)),
      results_(std::move(results)),
      fault_flag_(recorder.fault_flag(device_of(recorder.tasks, arguments_, results_))),
      tasks_(finished(std::move(recorder.tasks), results_, fault_flag_)),
      plan_(tasks_, arguments_, results_, fault_flag_.device()) {
  std::unordered_set<const Buffer*> seen;
  const auto note = [&](const Array& x) {
    if (x.buffer().is_planned() || !seen.insert(&x.buffer()).second) return;
    if (x.buffer().role == Buffer::Role::weight) weights_.push_back(x.shared_buffer());
    if (recorder.writes(x.buffer())) written_.push_back(&x.buffer());
  };
  for (const std::unique_ptr<Task>& task : tasks_) {
    for (const Use& use : task->uses()) note(*use.array);
  }
  std::ranges::for_each(results_, note);
  for (const std::shared_ptr<Buffer>& weight : recorder.lowered_weights) {
    if (weight->is_planned()) continue;
    if (weight->role == Buffer::Role::weight) weights_.push_back(weight);
    lowered_.push_back({weight, weight->lowered->is_current(*weight)});
  }
  // The recording has marked copies as the step will leave them, but the step may never run.
  for (const Lowered& each : lowered_) each.weight->lowered->mark_stale();
  prepare();
}

// On a GPU, this is where kernels are compiled.
void Step::prepare() const {
  const Device device = fault_flag_.device();
  if (device.is_cpu()) return;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < tasks_.size(); i = next++) tasks_[i]->prepare(device);
  };
  std::vector<std::future<void>> workers;
  for (unsigned i = 0; i < std::clamp(std::thread::hardware_concurrency(), 1U, 16U); ++i)
    workers.push_back(std::async(std::launch::async, work));
  for (std::future<void>& worker : workers) worker.get();
}

bool Step::is_current() const {
  return std::ranges::none_of(
      weights_, [](const auto& buffer) { return buffer->role == Buffer::Role::retired; });
}

std::vector<Array> Step::run(const std::vector<Array>& arguments, Arena& arena) {
  const Device device = fault_flag_.device();
  poll_fault(device);
  if (std::byte* memory = arena.reserve(device, plan_.bytes); memory != memory_) {
    pieces_.clear();
    memory_ = memory;
    for (const auto& [buffer, offset] : plan_.offsets) buffer->place(memory + offset);
  }
  std::vector<Array> results;
  results.reserve(results_.size());
  for (const Array& result : results_)
    results.push_back(Array::empty(result.shape(), result.dtype(), device));
  for (const Lowered& each : lowered_) refresh_lowered(each.weight);
  for (size_t i = 0; i < arguments.size(); ++i) copy_into(arguments_[i], arguments[i]);
  for (Buffer* buffer : written_) buffer->set_version(buffer->version() + 1);
  try {
    launch();
  } catch (...) {
    for (const std::unique_ptr<Task>& task : tasks_) {
      if (const auto* call = task->as<call::Collective>()) call->progress->transport->abandon();
    }
    throw;
  }
  for (const Lowered& each : lowered_) {
    if (each.ends_current) each.weight->lowered->mark_current(*each.weight);
  }
  for (size_t i = 0; i < results.size(); ++i) copy_into(results[i], results_[i]);
  return results;
}

// A graph is worth making only for a step that comes again. It launches the same kernels.
void Step::launch() {
  const Device device = fault_flag_.device();
  if (!std::exchange(has_run_, true) || table(device).capture == nullptr ||
      watchers.profile != nullptr) {
    for (const std::unique_ptr<Task>& task : tasks_) run_task(device, *task);
    return;
  }
  if (pieces_.empty()) capture();
  for (const std::function<void()>& piece : pieces_) piece();
}

void Step::capture() {
  const Device device = fault_flag_.device();
  const std::vector<std::vector<size_t>> order = order_of(tasks_, fault_flag_);
  std::vector<std::function<void()>> pieces;
  for (size_t next = 0; next < tasks_.size();) {
    if (is_exchange(*tasks_[next])) {
      pieces.emplace_back([device, task = tasks_[next++].get()] { task->run(device); });
      continue;
    }
    const size_t first = next;
    GraphRequest request{[&](size_t i) { tasks_[first + i]->run(device); }};
    for (; next < tasks_.size() && !is_exchange(*tasks_[next]); ++next) {
      std::vector<size_t>& after = request.after.emplace_back();
      for (const size_t earlier : order[next]) {
        if (earlier >= first) after.push_back(earlier - first);
      }
    }
    pieces.push_back(table(device).capture(device, request));
  }
  pieces_ = std::move(pieces);
}

}  // namespace reel::compiled
