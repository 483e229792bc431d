#include <reel/core/arrays/shards.hpp>
#include <reel/core/dispatch/lineage.hpp>
#include <reel/core/dispatch/task.hpp>
#include <reel/core/dispatch/tracer.hpp>

namespace reel {

thread_local constinit Watchers watchers;

void refuse_host_read() {
  if (watchers.tracer == nullptr) return;
  fail(
      "compile: a step cannot read a tensor on the host, or wait for the device, since its "
      "operations run after its code: return the tensor and read it after the call, and choose "
      "with where() in place of if. Selecting by a mask reads the size of its result");
}

bool is_exporting() { return watchers.tracer->as_exporter() != nullptr; }

void note_declined(const char* who, const char* reason) { watchers.tracer->declined(who, reason); }

namespace {

template <class Call>
void trace_or_run(Device device, Call& call, const char* who) {
  if (watchers.tracer != nullptr) return watchers.tracer->take(call, who);
  std::string name;
  append_name(name, who != nullptr ? who : entry_name<Call>);
  const std::unique_ptr<Task> task = make_task(call, std::move(name));
  task->add_workspace(device, false);
  run_task(device, *task);
}

}  // namespace

template <class Call>
void intercept(Device device, const Call& call, const char* who) {
  auto& listed = const_cast<Call&>(call);  // these listers change nothing
  if (watchers.lineage != nullptr) watchers.lineage->note(listed);
  // Calls that are made on its behalf are part of it.
  const std::unique_ptr<Lineage, void (*)(Lineage*)> paused(
      std::exchange(watchers.lineage, nullptr),
      [](Lineage* lineage) { watchers.lineage = lineage; });
  if (!has_shards) return trace_or_run(device, listed, who);
  Call whole = call;
  Gatherer gatherer;
  whole.list(gatherer);
  gatherer.gather();
  trace_or_run(device, whole, who);
  gatherer.keep_own_parts();
}

#define REEL_INSTANTIATE(Name, label) \
  template void intercept(Device, const call::Name&, const char*);
REEL_CALLS(REEL_INSTANTIATE)
#undef REEL_INSTANTIATE

}  // namespace reel
